"""Every feature's tables together, for Alembic to compare the database with."""

from importlib import import_module

from app.database import Table

for feature in ("accounts", "audit", "federation", "jobs", "models", "site", "studies"):
    import_module(f"app.{feature}.tables")
import_module("app.node_state")

metadata = Table.metadata
