"""Signing in, users and tokens."""
