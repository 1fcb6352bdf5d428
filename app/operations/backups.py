"""Writing a whole node to one zip, while it serves."""

import os
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from alembic.migration import MigrationContext
from sqlalchemy import Connection, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core import database
from app.core.errors import Conflict, require_new
from app.core.lock import take_lock
from app.core.node import Node
from app.core.tables import NodeRecord
from app.operations import dumps, encryption
from app.operations.backup_format import (
    FILE,
    MANIFEST,
    Manifest,
    content_or_none,
    is_whole,
    note_faults,
)
from app.pacs import inbox
from app.studies.tables import Image
from ml.files import written_atomically
from ml.progress import Progress, ignore_progress

_LAST_FILMS = 32


def write(
    node: Node, target: Path, by: str, progress: Progress, public_keys: Sequence[str] = ()
) -> tuple[int, list[str]]:
    """Returns how many files were copied, and a sentence for each fault that was found."""
    require_new(target)
    if target.parent.is_dir() and not os.access(target.parent, os.W_OK):
        raise Conflict("not_written", f"This user may not write to {target.resolve().parent}.")
    recipients = [encryption.recipient(key) for key in public_keys]
    with node.transaction(by) as session:
        audit.record(session, Topic.NODE, "began a backup", detail={"keys": list(public_keys)})
    with (
        written_atomically(target) as file,
        encryption.encrypting(file, recipients) as plain,
        zipfile.ZipFile(plain, "w") as archive,
    ):
        copier = _Copier(node, archive)
        _write_films_and_rows(node, copier, progress)
        # After the rows, so that all the weights which they name have been written.
        keys = [e for e in node.home.glob("tls/*") if FILE.fullmatch(f"tls/{e.name}")]
        copier.copy([*node.weights.files(), *keys], ignore_progress)
    with node.transaction(by) as session:
        audit.record(session, Topic.NODE, "finished a backup")
    database.truncate_wal(node.engine)
    damaged = [path for path, whole in copier.tried.items() if not whole]
    lost = [path for path in damaged if path.exists() or node.inbox.folder not in path.parents]
    return len(copier.tried) - len(damaged), note_faults(node, lost)


class _Copier:
    """Leaves out any file that is missing, or does not match the hash in its name."""

    def __init__(self, node: Node, archive: zipfile.ZipFile) -> None:
        self._node, self.archive = node, archive
        self.tried: dict[Path, bool] = {}

    def films_left(self, session: Session) -> list[Path]:
        films = map(self._node.images.path, session.scalars(select(Image.digest).distinct()))
        unfiled = map(self._node.inbox.path, inbox.unfiled_digests(session))
        return [path for path in (*films, *unfiled) if path not in self.tried]

    def copy(self, paths: list[Path], progress: Progress) -> None:
        for done, path in enumerate(paths):
            progress(done / len(paths))
            self.add(path, content_or_none(path.read_bytes))

    def add(self, path: Path, content: bytes | None) -> None:
        name = path.relative_to(self._node.home).as_posix()
        self.tried[path] = is_whole(name, content)
        if content and self.tried[path]:
            self.archive.writestr(name, content)


def _write_films_and_rows(node: Node, copier: _Copier, progress: Progress) -> None:
    """The films go first, and the rows once nearly all are in, so that deletions leave no gaps."""
    while True:
        with node.transaction() as session:
            left = copier.films_left(session)
        copier.copy(left, progress)
        if len(left) <= _LAST_FILMS:
            break
    with dumps.snapshot(node.engine) as connection, ExitStack() as opened:
        with node.transaction() as session:
            take_lock(session)
            connection.execute(select(NodeRecord.id))  # The first read fixes the snapshot's moment.
            # An open file can be read even after it has been deleted.
            last = (path for path in copier.films_left(session) if path.exists())
            files = {path: opened.enter_context(path.open("rb")) for path in last}
        for path, file in files.items():
            copier.add(path, content_or_none(file.read))
        _write_database(copier.archive, connection)


def _write_database(archive: zipfile.ZipFile, connection: Connection) -> None:
    revision = MigrationContext.configure(connection).get_current_revision()
    manifest = Manifest(format=1, revision=revision, made_at=database.now())
    archive.writestr(MANIFEST, manifest.model_dump_json())
    for table in dumps.tables(connection):
        with archive.open(f"database/{table.name}.jsonl", "w", force_zip64=True) as rows:
            rows.writelines(dumps.lines(connection, table))
