"""Opening and deleting stored studies."""

from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core import database
from app.core.errors import found
from app.core.lock import take_lock
from app.core.node import Node
from app.studies import cohorts, counted_days, orphan_files, records
from app.studies.tables import Image, Study, whole


def get(session: Session, study_id: str) -> Study:
    """A study that has been merged into another is still found, through its first image."""
    study = session.get(Study, study_id, options=whole())
    if study is None and (image := session.get(Image, study_id)):
        study = session.get(Study, image.study_id, options=whole())
    # It has no images if it was deleted while it was being read.
    return found(study if study and study.images else None, "study")


def view(session: Session, study_id: str) -> Study:
    """The study, for showing any part of it to someone."""
    study = get(session, study_id)
    audit.record_view(session, "viewed study", study.id)
    return study


def image_of(study: Study, image_id: str | None) -> Image:
    """By default, the one that gives the result."""
    chosen = {image.id: image for image in study.images}.get(image_id or study.key_image.id)
    return found(chosen, "image in this study")


def delete(node: Node, study_id: str, by: str) -> None:
    """The files go before the commit: after a crash the study is still listed, to delete again."""
    with node.transaction(by) as session:
        take_lock(session)
        remove(session, node, get(session, study_id))
    database.truncate_wal(node.engine)


def remove(session: Session, node: Node, study: Study, why: str | None = None) -> None:
    """It needs the node's lock."""
    images = list(study.images)
    for image in images:
        cohorts.withdraw(session, image)
    counted_days.forget(session, study)
    session.delete(study)
    cohorts.forget_deleted(session, [image.id for image in images])
    audit.record(session, Topic.STUDY, "deleted study", study.id, {"why": why} if why else None)
    for image in images:
        records.flag_twins(session, records.same_pixels(session, image.pixel_digest))
        orphan_files.delete_unless_used(session, node, image.digest)
