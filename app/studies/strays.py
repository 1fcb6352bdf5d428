"""Films whose study was never committed, so that no admin could see or delete them.

A film enters the store before its commit, and is marked until then. Only marked films are ever
discarded, so a database that is behind the disk costs none.
"""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import event, exists, select
from sqlalchemy.orm import Session

from app.blobs import Incoming
from app.node import Node
from app.node_state import take_lock
from app.studies.tables import Study

MARK = ".stray"


def admit(session: Session, node: Node, file: Incoming) -> str:
    """For a study that this session is about to commit. Returns the digest."""
    mark = node.images.path(file.digest).with_suffix(MARK)
    mark.touch()
    session.info.setdefault(MARK, []).append(mark)
    return file.admit()


@event.listens_for(Session, "after_commit")
def _unmark(session: Session) -> None:
    for mark in session.info.pop(MARK, ()):
        with suppress(OSError):  # `discard` spares a film that has its study.
            mark.unlink()


def discard(node: Node, mark: Path) -> None:
    with node.transaction() as session:
        take_lock(session)
        if not session.scalar(select(exists().where(Study.digest == mark.stem))):
            node.images.path(mark.stem).unlink(missing_ok=True)
        mark.unlink(missing_ok=True)
