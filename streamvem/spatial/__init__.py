"""Where the talker is, from the tracked channel."""
