"""Importing labelled images."""
