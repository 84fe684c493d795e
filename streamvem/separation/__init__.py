"""Several talkers at once."""
