"""Predictions, the worklist and the reading room."""
