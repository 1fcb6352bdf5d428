"""Finding the copies, such as PNGs, of a large DICOM that was scored at a smaller size.

That takes the whole film, and up to seconds. So it is done when the node has nothing to score,
or when something depends on it: a label, a job, a test image or an erasure. Until then the film
neither trains nor validates.
"""

from sqlalchemy import ColumnElement, select, true

from app.accounts.roles import Caller, Role
from app.core.database import THE_NODE
from app.core.lock import take_lock
from app.core.node import Node
from app.studies import copies, intake, integrity
from app.studies.film_slots import FilmSlots
from app.studies.tables import Image
from ml.imaging import decoding
from ml.progress import Progress, ignore_progress
from ml.refusals import RefusedImage

_MATCHER = Caller(THE_NODE, Role.RADIOLOGIST, THE_NODE)
_UNMATCHED = select(Image.id, Image.digest).filter_by(unmatched=True, file_damaged=False)


def match_next(node: Node) -> float | None:
    """For the server's loop. Returns no pause while there is more to do."""
    wanted = true() if node.service(FilmSlots).is_idle() else Image.verdict.is_not(None)
    labelled_first = _UNMATCHED.where(wanted).order_by(Image.verdict.is_(None))
    with node.transaction() as session:
        due = session.execute(labelled_first.limit(1)).first()
    if due:
        _match(node, *due)
    return 0 if due else None


def match_all(
    node: Node, which: ColumnElement[bool] | None = None, progress: Progress = ignore_progress
) -> None:
    with node.transaction() as session:
        due = session.execute(_UNMATCHED.where(true() if which is None else which)).all()
    for done, (image_id, digest) in enumerate(due):
        progress(done / len(due))
        _match(node, image_id, digest)


def _match(node: Node, image_id: str, digest: str) -> None:
    with node.transaction() as session:
        if not session.scalar(select(Image.unmatched).filter_by(id=image_id)):
            return None  # Another thread or process has got there first.
    try:
        with decoding.holding_stored(node.images.path(digest), digest) as content:
            pixel_digest = decoding.decode(content).pixel_digest()
    except RefusedImage:
        return integrity.record(node, damaged=[digest])
    with node.transaction() as session:
        take_lock(session)
        image = session.get(Image, image_id)
        if image is None or not image.unmatched:
            return None
        outdated = copies.settle(session, image.pixel_digest, pixel_digest)
    for each in outdated:
        intake.score_again(node, each, _MATCHER)
    return None
