"""What speech is expected to look like."""
