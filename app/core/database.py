"""The connection to SQLite or PostgreSQL, and what all tables share."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import Enum
from importlib.resources import files
from typing import Any, ClassVar, Self

import sqlalchemy
from sqlalchemy import JSON, Connection, DateTime, Dialect, Engine, MetaData, TypeDecorator, event
from sqlalchemy.exc import ProgrammingError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from app.core.errors import Conflict
from app.core.lock import take_lock

Json = dict[str, Any]

THE_NODE = "this node"
_PATIENCE = "busy_timeout=30000"
_OLDEST_SQLITE = (3, 35)
"""The first with RETURNING and DROP COLUMN."""
_NO_PRIVILEGE, _NO_USABLE_SCHEMA = "42501", "3F000"


class UnsuitableDatabase(Conflict):
    def __init__(self, detail: str) -> None:
        super().__init__("unsuitable_database", detail)


def now() -> datetime:
    return datetime.now(UTC)


def act_as(session: Session, actor: str) -> None:
    """Say whose doing the transaction is, for the audit log."""
    session.info["actor"] = actor


def actor_of(session: Session) -> str:
    return str(session.info.get("actor", THE_NODE))


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite forgets time zones, so both databases hold plain UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Table(DeclarativeBase):
    # Named constraints, because a migration cannot alter a nameless one on SQLite.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(column_0_label)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: UtcDateTime,
        float: sqlalchemy.Double,
        Json: JSON(none_as_null=True),
        Enum: sqlalchemy.Enum(
            Enum,
            native_enum=False,
            length=20,
            values_callable=lambda members: [member.value for member in members],
        ),
    }


class SingleRow(Table):
    """A table with exactly one row, made with the node. Change it only under the node's lock."""

    __abstract__ = True

    row: Mapped[int] = mapped_column("id", primary_key=True, autoincrement=False, default=1)

    @classmethod
    def of(cls, session: Session) -> Self:
        return session.get_one(cls, 1)

    @classmethod
    def locked(cls, session: Session) -> Self:
        take_lock(session)
        return cls.of(session)


def connect(url: str | sqlalchemy.URL) -> Engine:
    # Parameters hold patients' names, and would otherwise reach the log with any error.
    embedded = sqlalchemy.make_url(url).get_backend_name() == "sqlite"
    engine = sqlalchemy.create_engine(
        url, hide_parameters=True, pool_pre_ping=not embedded, pool_size=10, max_overflow=50
    )
    # First, since SQLAlchemy's own first query fails in PostgreSQL's SQL_ASCII.
    event.listen(engine, "connect", _configure_sqlite if embedded else _require_utf8, insert=True)
    return engine


def _require_utf8(connection: Any, _record: object) -> None:
    name, encoding = connection.info.dbname, connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        connection.close()
        raise UnsuitableDatabase(
            f"The PostgreSQL database {name} is encoded in {encoding}, and patients' names need "
            "UTF-8, so use one made by: createdb --encoding=UTF8 --locale=C --template=template0"
        )


def _configure_sqlite(connection: Any, _record: object) -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise UnsuitableDatabase(
            f"This Python has SQLite {sqlite3.sqlite_version}, and a node needs 3.35 or later, so "
            "use a Python that has it, or name a PostgreSQL database in PNEUMOFED_DATABASE_URL."
        )
    for pragma in (_PATIENCE, "journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def truncate_wal(engine: Engine) -> None:
    """SQLite's write-ahead log would keep a copy of deleted rows until it was overwritten.

    Writers wait while this waits for readers, so it gives up on a long one, such as a backup.
    """
    if engine.dialect.name == "sqlite":
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout=100")
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.exec_driver_sql(f"PRAGMA {_PATIENCE}")


@contextmanager
def changing_schema(engine: Engine) -> Iterator[Connection]:
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # Python's driver opens no transaction for DDL, so a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        try:
            yield connection
        except ProgrammingError as error:
            if getattr(error.orig, "sqlstate", None) not in (_NO_PRIVILEGE, _NO_USABLE_SCHEMA):
                raise
            raise _not_permitted(connection.connection.driver_connection, error) from None


def _not_permitted(connection: Any, error: ProgrammingError) -> UnsuitableDatabase:
    user, cause = connection.info.user, str(error.orig).partition("\n")[0]
    return UnsuitableDatabase(
        f"The PostgreSQL user {user} may not create or change tables in {connection.info.dbname} "
        f"({cause}), so make it the owner of any that are there, and have a superuser run in that "
        f'database: GRANT ALL ON SCHEMA public TO "{user}"'
    )


def migrate(connection: Connection, revision: str = "head") -> None:
    if revision == "head" and _is_current(connection):
        return
    from alembic import command  # Slow to load, and most starts have nothing for it to do.
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    command.upgrade(config, revision)


def _is_current(connection: Connection) -> bool:
    """Whether the database is at one of our revisions that no other follows."""
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return False
    scripts = (files("migrations") / "versions").iterdir()
    source = "\n".join(each.read_text("utf-8") for each in scripts if each.name.endswith(".py"))

    def named_as(variable: str) -> set[str]:
        lines = re.findall(rf"^{variable}\b.*", source, re.MULTILINE)
        return set(re.findall(r"""["'](\w+)["']""", " ".join(lines)))

    applied = set(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalars())
    return applied == named_as("revision") - named_as("down_revision")
