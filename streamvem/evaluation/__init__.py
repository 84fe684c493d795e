"""Metrics and simulated scenes. Needs the `evaluate` extra."""
