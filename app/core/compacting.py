"""Rewriting the database's files, since both databases leave traces of deleted rows in them."""

from collections.abc import Iterable

from sqlalchemy.exc import OperationalError

from app.core.database import truncate_wal
from app.core.node import Node


def compact(node: Node, tables: Iterable[str]) -> bool:
    """False if the database was too busy, as during a backup, or the disk too full."""
    if node.engine.dialect.name == "sqlite":
        # SQLite builds the new file in its temporary folder.
        folder = str(node.settings.private_folder("tmp")).replace("'", "''")
        statements = [f"PRAGMA temp_store_directory='{folder}'", "VACUUM"]
        afterwards = "PRAGMA temp_store_directory=''"
    else:
        # Everyone else waits behind it while it waits for a table.
        statements = ["SET lock_timeout='2s'", f"VACUUM (FULL, ANALYZE) {', '.join(tables)}"]
        afterwards = "RESET lock_timeout"
    with node.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        try:
            for statement in statements:
                connection.exec_driver_sql(statement)
        except OperationalError:
            return False
        finally:
            connection.exec_driver_sql(afterwards)
    truncate_wal(node.engine)
    return True
