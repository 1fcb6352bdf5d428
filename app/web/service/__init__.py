"""The service itself: its health, metrics and API reference."""
