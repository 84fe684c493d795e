"""The demo's made-up room."""
