"""A test image is not imported. But it may be here already, and must then stop training."""

import io

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.blobs import digest_of
from app.core.lock import take_lock
from app.core.node import Node
from app.studies import matching, records
from app.studies.film_slots import FilmSlots
from app.studies.tables import Image, Study
from ml.imaging import decoding
from ml.refusals import RefusedImage


def keep_out_copies(node: Node, content: bytes, by: Caller) -> str | None:
    """Returns what the admin should know, if the image was here."""
    with node.transaction() as session:
        if session.scalar(select(Image.id).limit(1)) is None:
            return None
    try:
        with decoding.room_for(io.BytesIO(content)):
            pixels = node.service(FilmSlots).score(lambda: decoding.decode(content).pixel_digest())
    except RefusedImage:
        return None
    matching.match_all(node)
    with node.transaction(by.actor) as session:
        take_lock(session)
        alike = records.same_pixels(session, pixels, digest_of(content))
        return max((keep_out(session, image.study) or "" for image in alike), default=None)


def keep_out(session: Session, study: Study) -> str | None:
    if study.from_test_folder:
        return None
    study.from_test_folder = True
    records.update_summary(session, study)
    audit.record(session, Topic.STUDY, "held out a test image", study.id)
    last_round = max(image.last_round or 0 for image in study.images)
    trained = f" Round {last_round} has trained on it." if last_round else ""
    return f"It was here already, as {study.file_name}, and is now kept out of training.{trained}"
