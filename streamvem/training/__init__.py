"""Training the learned prior. Needs the `train` extra."""
