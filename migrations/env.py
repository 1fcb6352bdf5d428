"""Runs on the node's connection or, under the `alembic` command, on PNEUMOFED_DATABASE_URL."""

import os

from alembic import context
from sqlalchemy import Connection

from app.core.database import connect
from app.operations.schema import metadata


def run(connection: Connection) -> None:
    # Batch mode, because SQLite can alter a table only by copying it.
    context.configure(connection, target_metadata=metadata, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with connect(os.environ["PNEUMOFED_DATABASE_URL"]).begin() as opened:
        run(opened)
