"""The one live source: its capture, its engine, and everyone who hears it."""
