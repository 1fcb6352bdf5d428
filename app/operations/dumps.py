"""The database's rows as lines of JSON, which either kind of database can take back.

Tables are read from the database itself, so a dump from before a migration loads as it was made.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from itertools import islice

from sqlalchemy import JSON, Connection, Date, DateTime, Engine, MetaData, Table, func, select

from app.core.database import Json

_ROWS_AT_ONCE = 500


@contextmanager
def snapshot(engine: Engine) -> Iterator[Connection]:
    """A connection that sees one moment throughout, and holds up no writer."""
    with engine.connect() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def tables(connection: Connection) -> list[Table]:
    """Each after those that it refers to."""
    schema = MetaData()
    schema.reflect(connection)
    return [table for table in schema.sorted_tables if table.name != "alembic_version"]


def lines(connection: Connection, table: Table) -> Iterator[bytes]:
    for row in connection.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE)):
        yield json.dumps(dict(row._mapping), default=str).encode() + b"\n"


def load(connection: Connection, table: Table, dumped: Iterable[bytes]) -> None:
    for column in table.columns:
        if isinstance(column.type, JSON):
            column.type.none_as_null = True
    rows = (_typed(table, json.loads(line)) for line in dumped)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        connection.execute(table.insert(), some)
    if connection.dialect.name == "postgresql" and (key := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        connection.execute(select(func.setval(sequence, func.max(key))))


def _typed(table: Table, row: Json) -> Json:
    for column in table.columns:
        if row[column.name] is not None and isinstance(column.type, DateTime | Date):
            kind = datetime if isinstance(column.type, DateTime) else date
            row[column.name] = kind.fromisoformat(row[column.name])
    return row
