"""Rewriting the database's files, since both databases leave traces of deleted rows in them."""

import time
from collections.abc import Iterable

from sqlalchemy import Connection, text
from sqlalchemy.exc import OperationalError

from app.core.node import Node

PATIENCE_SECONDS = 2
_OLDER_READERS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND pid <> pg_backend_pid() AND backend_xmin IS NOT NULL "
    "AND (xact_start IS NULL OR xact_start < :began)"
)


def compact(node: Node, tables: Iterable[str]) -> bool:
    """False if the disk is too full, or a long reader such as a backup still sees the rows."""
    with node.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        try:
            if node.engine.dialect.name == "sqlite":
                return _compact_sqlite(connection, str(node.settings.private_folder("tmp")))
            return _compact_postgresql(connection, tables)
        except OperationalError:
            return False
        finally:
            connection.invalidate()  # So that its settings do not go back into the pool.


def _compact_sqlite(connection: Connection, scratch: str) -> bool:
    """The new file is built in the temporary folder, and reaches its place by a checkpoint."""
    quoted = scratch.replace("'", "''")
    connection.exec_driver_sql(f"PRAGMA temp_store_directory='{quoted}'")
    try:
        connection.exec_driver_sql("VACUUM")
    finally:
        connection.exec_driver_sql("PRAGMA temp_store_directory=''")
    connection.exec_driver_sql(f"PRAGMA busy_timeout={int(1000 * PATIENCE_SECONDS)}")
    is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    return not is_busy


def _compact_postgresql(connection: Connection, tables: Iterable[str]) -> bool:
    began, until = connection.scalar(text("SELECT now()")), time.monotonic() + PATIENCE_SECONDS
    while connection.scalar(_OLDER_READERS, {"began": began}):
        if time.monotonic() > until:
            return False
        time.sleep(0.05)
    # Everyone else waits behind it while it waits for a table.
    connection.exec_driver_sql(f"SET lock_timeout={int(1000 * PATIENCE_SECONDS)}")
    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(tables)}")
    connection.exec_driver_sql("VACUUM FULL pg_statistic")  # It holds samples of each column.
    return True
