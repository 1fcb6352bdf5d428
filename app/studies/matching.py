"""Finding the copies, such as PNGs, of a large DICOM that was scored at a smaller size.

That takes the whole film, and up to seconds. So it is done when the node has nothing to score,
or when the film is labelled. Until then the film neither trains nor validates.
"""

from itertools import combinations

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import Session

from app.core.lock import take_lock
from app.core.node import Node
from app.models.measuring import Measurement
from app.studies import filing, integrity, records
from app.studies.film_slots import FilmSlots
from app.studies.tables import Image
from ml.imaging import decoding
from ml.progress import Progress, ignore_progress
from ml.refusals import RefusedImage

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
    try:
        with decoding.holding_stored(node.images.path(digest), digest) as content:
            pixel_digest = decoding.decode(content).pixel_digest()
    except RefusedImage:
        return integrity.record(node, damaged=[digest])
    with node.transaction() as session:
        take_lock(session)
        if (image := session.get(Image, image_id)) is None or not image.unmatched:
            return None
        records.settle(session, image.pixel_digest, pixel_digest)
        alike = records.same_pixels(session, pixel_digest)
        for earlier, later in combinations(alike, 2):
            _join(session, earlier, later)
        records.flag_twins(session, alike)
    return None


def _join(session: Session, earlier: Image, later: Image) -> None:
    """As if they had been known for one image. Studies that cannot be merged are flagged."""
    _share_tags(earlier, later)
    if earlier.study is not later.study:
        filing.merge(session, earlier.study, later.study)
        session.flush()
    if earlier.study is later.study and not (earlier.is_copy or later.is_copy):
        copy, original = (later, earlier) if earlier.verdict else (earlier, later)
        copy.is_copy, copy.verdict = True, original.verdict


def _share_tags(one: Image, other: Image) -> None:
    """A view or an age that rules the pixels out does so in any format."""
    for name in records.OF_THE_PIXELS:
        for image, twin in ((one, other), (other, one)):
            if getattr(image, name) is None:
                setattr(image, name, getattr(twin, name))
    for image in (one, other):
        image.frontal_chest &= not image.known.objection(Measurement(None))
