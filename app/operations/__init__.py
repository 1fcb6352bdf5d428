"""Keeping a node healthy: diagnosis, metrics, pruning, backup and restore."""
