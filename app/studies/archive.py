"""Opening, labelling and deleting stored studies."""

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.audit import log as audit
from app.audit.tables import Topic
from app.core import database
from app.core.errors import found
from app.core.lock import take_lock
from app.core.node import Node
from app.studies import cohorts, filing, orphan_files
from app.studies.states import ImportStatus, Verdict
from app.studies.tables import Image, Labelling, Study


def get(session: Session, study_id: str) -> Study:
    """A study that has been merged into another is still found, through its first image."""
    return found(session.get(Image, study_id), "study").study


def view(session: Session, study_id: str) -> Study:
    """The study, for showing any part of it to someone."""
    study = get(session, study_id)
    audit.record_view(session, "viewed study", study.id)
    return study


def view_image(session: Session, study_id: str, image_id: str | None) -> Image:
    study = view(session, study_id)
    chosen = {image.id: image for image in study.images}.get(image_id or study.key_image.id)
    return found(chosen, "image in this study")


def label(session: Session, study_id: str, verdict: Verdict, by: Caller) -> Study:
    take_lock(session)
    study = get(session, study_id)
    _label(session, study, verdict, by, imported=False)
    return study


def import_label(
    session: Session, study: Study, verdict: Verdict, by: Caller
) -> tuple[ImportStatus, str | None]:
    """What became of a label from a folder or a table, and why. It needs the node's lock."""
    if study.verdict and (study.verdict != verdict or not study.reopened):
        # Imports that disagree leave it unused. One that agrees again, or a reader, settles it.
        study.disputed = study.verdict != verdict and study.labels[0].imported
        filing.refresh(session, study)
        if study.verdict == verdict:
            return ImportStatus.DUPLICATE, f"It is already here, as {study.file_name}."
        upshot = "It is not used until that is settled" if study.disputed else "A reader said so"
        detail = f"It is already here as {study.verdict} ({study.file_name}). {upshot}."
        return ImportStatus.CONFLICT, detail
    if study.from_test_folder:
        return ImportStatus.HELD_OUT, "The same image came from a test folder."
    _label(session, study, verdict, by, imported=True)
    if study.two_patients:
        other = filing.twins(session, study)[0].file_name
        detail = f"{other} has the same pixels, as another patient's. Neither is used."
        return ImportStatus.FLAGGED, detail
    return ImportStatus.ADDED, None


def _label(session: Session, study: Study, verdict: Verdict, by: Caller, imported: bool) -> None:
    for image in study.images:
        if image.verdict != verdict:
            cohorts.withdraw(session, image)
            image.verdict = verdict
    study.verdict, study.disputed = verdict, False
    study.labels.insert(0, Labelling(label=verdict, imported=imported, labelled_by=by.name))
    filing.refresh(session, study)
    action = "imported label" if imported else "labelled study"
    audit.record(session, Topic.STUDY, action, study.id, {"label": verdict})


def delete(node: Node, study_id: str, by: str) -> None:
    """The files go before the commit: after a crash the study is still listed, to delete again."""
    with node.transaction(by) as session:
        take_lock(session)
        study = get(session, study_id)
        images = list(study.images)
        for image in images:
            cohorts.withdraw(session, image)
        session.delete(study)
        audit.record(session, Topic.STUDY, "deleted study", study.id)
        for image in images:
            filing.flag_twins(session, filing.same_pixels(session, image.pixel_digest))
            orphan_files.delete_unless_used(session, node, image.digest)
    database.empty_log(node.engine)
