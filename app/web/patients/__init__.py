"""Erasing a patient, and the retention period."""
