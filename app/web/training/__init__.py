"""Runs and rounds."""
