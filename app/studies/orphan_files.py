"""Files in the image store that no image's row names, so that no admin could see or delete them.

A file is marked while a transaction that adds or drops it is open. Only marked files are ever
swept up, so a database that is older than the disk causes no loss.
"""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import event, exists, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session, SessionTransaction

from app.core.blobs import Incoming
from app.core.lock import take_lock
from app.core.node import Node
from app.studies.tables import Image
from ml.imaging.film_cache import FilmCache

MARK = ".stray"


def admit(session: Session, node: Node, file: Incoming) -> str:
    """For an image that this session is about to commit. Returns the digest."""
    mark = _mark(node, file.digest)

    @event.listens_for(session, "after_commit", once=True)
    def unmark(_session: Session) -> None:
        with suppress(OSError):  # The sweep spares a file that has its image.
            mark.unlink()

    return file.admit()


def release(session: Session, node: Node, digest: str) -> None:
    """For a file that this session replaces. It stays until the replacement is committed."""
    mark = _mark(node, digest)

    @event.listens_for(session, "after_transaction_end")
    def sweep(_session: Session, transaction: SessionTransaction) -> None:
        if transaction.parent is None:
            with suppress(OSError, SQLAlchemyError):  # The regular sweep tries again.
                discard(node, mark)


def discard(node: Node, mark: Path) -> None:
    with node.transaction() as session:
        take_lock(session)
        delete_unless_used(session, node, mark.stem)
        mark.unlink(missing_ok=True)


def delete_unless_used(session: Session, node: Node, digest: str) -> None:
    if not session.scalar(select(exists().where(Image.digest == digest))):
        node.images.path(digest).unlink(missing_ok=True)
        FilmCache(node.image_cache).forget(digest)


def _mark(node: Node, digest: str) -> Path:
    mark = node.images.path(digest).with_suffix(MARK)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    return mark
