"""A whole node in one zip, and a node made from one."""

import re
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Literal

from alembic.migration import MigrationContext
from alembic.util import CommandError
from filelock import FileLock
from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection, delete, inspect, select

from app.audit import log as audit
from app.audit.tables import Topic
from app.core import database
from app.core.blobs import digest_of
from app.core.errors import Conflict, InvalidInput
from app.core.node import Node, open_database
from app.core.settings import Settings
from app.core.tables import NodeRecord
from app.hub import runs
from app.hub.tables import HubState, new_timeline
from app.jobs.tables import Job, WorkerStatus
from app.operations import dumps
from app.operations.startup import open_node
from app.protocol.states import RoundState
from app.studies.tables import Image
from ml.files import write_atomically, written_atomically
from ml.progress import Progress

_MANIFEST = "backup.json"
_FILE = re.compile(r"(?:images|weights)/[0-9a-f]{2}/([0-9a-f]{64})|tls/(?:certificate|key)\.pem")


class Manifest(BaseModel):
    format: Literal[1]
    revision: str
    """Of the database's schema."""
    made_at: datetime


def write(node: Node, target: Path, by: str, progress: Progress) -> tuple[int, int]:
    """Returns how many files were copied, and how many were not there to copy."""
    if target.exists():
        raise Conflict("file_exists", f"{target} exists already. Name a new file.")
    with node.transaction(by) as session:
        audit.record(session, Topic.NODE, "began a backup")
    with written_atomically(target) as file, zipfile.ZipFile(file, "w") as archive:
        with dumps.snapshot(node.engine) as connection:
            _write_database(archive, connection)
            images = list(connection.scalars(select(Image.digest).distinct()))
        # After the rows, so that every file which they name has been written.
        files = [
            *node.weights.files(),
            *node.home.glob("tls/*.pem"),
            *map(node.images.path, images),
        ]
        missing = 0
        for done, path in enumerate(files):
            progress(done / len(files))
            try:
                archive.writestr(path.relative_to(node.home).as_posix(), path.read_bytes())
            except FileNotFoundError:
                missing += 1
    return len(files) - missing, missing


def _write_database(archive: zipfile.ZipFile, connection: Connection) -> None:
    revision = MigrationContext.configure(connection).get_current_revision()
    manifest = Manifest(format=1, revision=revision, made_at=database.now())
    archive.writestr(_MANIFEST, manifest.model_dump_json())
    for table in dumps.tables(connection):
        with archive.open(f"database/{table.name}.jsonl", "w", force_zip64=True) as rows:
            rows.writelines(dumps.lines(connection, table))


def restore(settings: Settings, source: Path, by: str, progress: Progress) -> Node:
    """The rows commit last and together, so a restore that fails can simply be run again."""
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = open_database(settings)
    try:
        with (
            zipfile.ZipFile(source) as archive,
            FileLock(settings.home / "start.lock"),
            database.changing_schema(engine) as connection,
        ):
            if inspect(connection).get_table_names():
                detail = (
                    "There is a node here already. Restore into a new home and an empty database."
                )
                raise Conflict("not_empty", detail)
            manifest = _load_database(archive, connection)
            _unpack_files(archive, settings.home, progress)
    except (zipfile.BadZipFile, KeyError, EOFError, ValueError) as fault:
        detail = f"{source} is not a whole pneumofed backup: {fault}"
        raise InvalidInput("invalid_backup", detail) from None
    finally:
        engine.dispose()
    node = open_node(settings)
    _resume(node, by, manifest)
    return node


def _load_database(archive: zipfile.ZipFile, connection: Connection) -> Manifest:
    try:
        manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
        database.migrate(connection, manifest.revision)
    except (ValidationError, CommandError):
        detail = "A later release of pneumofed made this backup. Upgrade, then restore it."
        raise InvalidInput("invalid_backup", detail) from None
    for table in dumps.tables(connection):
        with archive.open(f"database/{table.name}.jsonl") as rows:
            dumps.load(connection, table, rows)
    return manifest


def _unpack_files(archive: zipfile.ZipFile, home: Path, progress: Progress) -> None:
    names = list(filter(None, map(_FILE.fullmatch, archive.namelist())))
    for done, name in enumerate(names):
        progress(done / len(names))
        content = archive.read(name[0])
        if name[1] not in (None, digest_of(content)):
            raise zipfile.BadZipFile(f"{name[0]} does not match its hash.")
        write_atomically(home / name[0], content)


def _resume(node: Node, by: str, manifest: Manifest) -> None:
    """A backup holds no deltas, and the members may have seen later rounds than it has."""
    with node.transaction(by) as session:
        HubState.locked(session).timeline = new_timeline()
        NodeRecord.of(session).reconciled_at = WorkerStatus.of(session).seen_at = None
        if round_ := runs.open_round(session):
            runs.abandon(session, round_, RoundState.CANCELLED, "The hub was restored.")
        session.execute(delete(Job))
        audit.record(session, Topic.NODE, "restored the backup of", manifest.made_at.isoformat())
