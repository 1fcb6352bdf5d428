"""The classifier's architecture and weights."""
