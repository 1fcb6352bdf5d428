"""Verdicts: from a reader, who has seen the study, or from an import's folder or table."""

from collections.abc import Collection, Iterable

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.errors import Conflict
from app.core.lock import take_lock
from app.studies import archive, cohorts, records
from app.studies.states import ImportStatus, Verdict
from app.studies.tables import Image, Labelling, Study


def label(
    session: Session,
    study_id: str,
    verdict: Verdict,
    by: Caller,
    seen: Collection[str] | None = None,
) -> Study:
    """`seen` are the ids of the images that the reader had before them, if that is known."""
    take_lock(session)
    study = archive.get(session, study_id)
    if seen is not None and any(e.may_be_frontal and e.id not in seen for e in study.images):
        detail = (
            "Another frontal image of this study has just arrived. Look at it, and label again."
        )
        raise Conflict("study_changed", detail)
    study.disputed = study.validation_only = False
    _give(session, study, study.images, Labelling(label=verdict, imported=False), by)
    return study


def import_label(
    session: Session, study: Study, named: list[Image], verdict: Verdict, by: Caller
) -> tuple[ImportStatus, str | None]:
    """What became of it, and why. Only the `named` images take it. It needs the node's lock."""
    unlabelled = [image for image in named if image.verdict is None]
    if study.verdict not in (None, verdict):
        study.disputed = study.labels[0].imported
        records.update_summary(session, study)
        upshot = "It is not used until that is settled" if study.disputed else "A reader said so"
        detail = f"It is already here as {study.verdict} ({study.file_name}). {upshot}."
        return ImportStatus.CONFLICT, detail
    if study.verdict and not unlabelled:
        study.disputed = study.disputed and study.reopened  # Agreeing again settles it.
        records.update_summary(session, study)
        return ImportStatus.DUPLICATE, f"It is already here, as {study.file_name}."
    if study.from_test_folder and not study.validation_only:
        return ImportStatus.HELD_OUT, "The same image came from a test folder."
    _give(session, study, unlabelled, Labelling(label=verdict, imported=True), by)
    if study.two_patients:
        other = records.twins(session, study)[0].file_name
        detail = f"{other} has the same pixels, as another patient's. Neither is used."
        return ImportStatus.FLAGGED, detail
    return ImportStatus.ADDED, None


def _give(
    session: Session, study: Study, images: Iterable[Image], new: Labelling, by: Caller
) -> None:
    for image in images:
        if image.verdict != new.label:
            cohorts.withdraw(session, image)
            image.verdict = new.label
        for prediction in image.predictions:
            if prediction.hidden:
                prediction.hidden = False
                prediction.blind_verdict = None if new.imported else new.label
    if not (new.imported and study.verdict):  # A reader's verdict stays the latest.
        study.verdict, new.labelled_by = new.label, by.name
        study.labels.insert(0, new)
        session.flush()
    records.update_summary(session, study)
    action = "imported label" if new.imported else "labelled study"
    audit.record(session, Topic.STUDY, action, study.id, {"label": new.label})
