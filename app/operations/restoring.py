"""Making a node from a backup."""

import zipfile
from functools import partial
from pathlib import Path

from alembic.util import CommandError
from filelock import FileLock
from pydantic import ValidationError
from sqlalchemy import Connection, delete, inspect, select

from app.audit import log as audit
from app.audit.tables import Topic
from app.core import database
from app.core.errors import Conflict, InvalidInput
from app.core.node import ERASURES, START_LOCK, Node, open_database
from app.core.settings import Settings
from app.core.tables import NodeRecord
from app.hub import runs
from app.hub.tables import HubState, new_timeline
from app.jobs.tables import Job, WorkerStatus
from app.operations import dumps, encryption, erasing
from app.operations.backup_format import (
    FILE,
    MANIFEST,
    Manifest,
    content_or_none,
    is_whole,
    note_faults,
)
from app.operations.startup import open_node
from app.protocol.states import RoundState
from app.site.tables import Consent
from app.studies import erasures
from app.studies.erasures import ErasureList
from ml.files import write_atomically
from ml.progress import Progress


def restore(
    settings: Settings,
    source: Path,
    by: str,
    progress: Progress,
    key: Path | None = None,
    later_erasures: Path | None = None,
) -> tuple[Node, list[str]]:
    """The rows commit last and together, so a restore that fails can simply be run again.

    A damaged film or set of weights costs only itself. Returns a sentence for each such fault.
    """
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    listed = later_erasures or settings.home / ERASURES
    erased = ErasureList.parse(listed.read_bytes()) if listed.exists() else None
    engine = open_database(settings)
    try:
        with (
            encryption.decrypted(source, key, settings.home) as file,
            zipfile.ZipFile(file) as archive,
            FileLock(settings.home / START_LOCK),
            database.changing_schema(engine) as connection,
        ):
            if inspect(connection).get_table_names():
                detail = (
                    "There is a node here already. Restore into a new home and an empty database."
                )
                raise Conflict("not_empty", detail)
            manifest = _load_database(archive, connection)
            if erased:
                _keep_erasures(erased, connection, settings.home)
            lacking = _unpack_files(archive, settings.home, _films_named(connection), progress)
    except (zipfile.BadZipFile, KeyError, EOFError, ValueError):
        detail = f"{source} is not a whole pneumofed backup. It may be cut short or damaged."
        raise InvalidInput("invalid_backup", detail) from None
    finally:
        engine.dispose()
    node = open_node(settings)
    erasing.catch_up(node)
    _resume(node, by, manifest)
    return node, note_faults(node, lacking)


def _load_database(archive: zipfile.ZipFile, connection: Connection) -> Manifest:
    try:
        manifest = Manifest.model_validate_json(archive.read(MANIFEST))
        database.migrate(connection, manifest.revision)
    except (ValidationError, CommandError):
        detail = "A later release of pneumofed made this backup. Upgrade, then restore it."
        raise InvalidInput("invalid_backup", detail) from None
    for table in dumps.tables(connection):
        with archive.open(f"database/{table.name}.jsonl") as rows:
            dumps.load(connection, table, rows)
    return manifest


def _keep_erasures(erased: ErasureList, connection: Connection, home: Path) -> None:
    """Before the rows commit, so that the node carries them out even after a crash."""
    if erased.node != connection.scalar(select(NodeRecord.id)):
        raise InvalidInput("invalid_backup", "The list of erasures is another node's.")
    write_atomically(home / ERASURES, erased.model_dump_json().encode())


def _films_named(connection: Connection) -> set[str]:
    """In whichever table the backup's own schema kept them."""
    tables = {table.name: table for table in dumps.tables(connection)}
    digests = connection.scalars(select(tables.get("images", tables["studies"]).c.digest))
    return {f"images/{digest[:2]}/{digest}" for digest in digests}


def _unpack_files(
    archive: zipfile.ZipFile, home: Path, films: set[str], progress: Progress
) -> list[Path]:
    """Returns those that are missing or damaged. Films deleted during the backup stay out."""
    held = set(filter(FILE.fullmatch, archive.namelist()))
    names, lacking = sorted(films | {name for name in held if not name.startswith("images/")}), []
    for done, name in enumerate(names):
        progress(done / len(names))
        content = content_or_none(partial(archive.read, name)) if name in held else None
        if content and is_whole(name, content):
            write_atomically(home / name, content)
        else:
            lacking.append(home / name)
    return lacking


def _resume(node: Node, by: str, manifest: Manifest) -> None:
    """A backup holds no deltas, and the members may have seen later rounds than it has."""
    with node.transaction(by) as session:
        HubState.locked(session).timeline = new_timeline()
        NodeRecord.of(session).reconciled_at = WorkerStatus.of(session).seen_at = None
        if round_ := runs.open_round(session):
            runs.abandon(session, round_, RoundState.CANCELLED, "The hub was restored.")
        session.execute(delete(Job))
        erasures.save(node, erasures.whole_list(session, node).erasures)
        Consent.of(session).ledger_in_doubt = True
        audit.record(session, Topic.NODE, "restored the backup of", manifest.made_at.isoformat())
