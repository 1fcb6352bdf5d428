"""Verdicts: from a reader, who has seen the study, or from an import's folder or table."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import now
from app.core.errors import Conflict
from app.core.lock import take_lock
from app.studies import archive, cohorts, records
from app.studies.states import ImportStatus, ImportTerms, Verdict
from app.studies.tables import Image, Labelling, Study

_TO_SETTLE = "It is not used until a reader labels it, or an import corrects it."


@dataclass(frozen=True)
class Seen:
    """What the reader had before them. None where a program does not say."""

    images: Collection[str] | None = None
    labels: Collection[Verdict | None] | None = None


def label(session: Session, study_id: str, verdict: Verdict, by: Caller, seen: Seen) -> Study:
    take_lock(session)
    study = archive.get(session, study_id)
    _check_unchanged(study, verdict, by, seen)
    latest = [(each.label, each.actor, each.imported) for each in study.labels[:1]]
    study.disputed = study.validation_only = False
    if study.reopened or latest != [(verdict, by.actor, False)]:  # It may be sent twice.
        _note(session, study, _labelling(verdict, by, imported=False))
    give(session, study, study.images, verdict, is_blind=True)
    return study


def _check_unchanged(study: Study, verdict: Verdict, by: Caller, seen: Seen) -> None:
    frontal = {image.id for image in study.images if image.may_be_frontal and not image.is_copy}
    if seen.images is not None and not frontal.issubset(seen.images):
        detail = "Another frontal image of this study has arrived. Look at it, and label again."
        raise Conflict("study_changed", detail)
    if seen.labels is not None and study.verdict not in (None, verdict, *seen.labels):
        latest = study.labels[0]
        if latest.imported or latest.actor != by.actor:
            who = "An import" if latest.imported else latest.labelled_by
            detail = f"{who} has labelled it {latest.label.in_words} meanwhile."
            raise Conflict("label_conflict", detail, None, label=latest.label)


def import_label(
    session: Session,
    study: Study,
    named: list[Image],
    verdict: Verdict,
    by: Caller,
    terms: ImportTerms,
) -> tuple[ImportStatus, str | None]:
    """What became of it, and why. Only the `named` images take it. It needs the node's lock."""
    new, earlier = _labelling(verdict, by, imported=True), study.verdict
    unlabelled = [image for image in named if image.verdict is None]
    by_reader = earlier is not None and not study.labels[0].imported
    corrects, study.imported_at = study.is_open_to(terms) and not by_reader, now()
    if earlier and corrects and (earlier != verdict or study.disputed):
        was, study.disputed = "in conflict" if study.disputed else earlier.in_words, False
        _note(session, study, new)
        give(session, study, [*(e for e in study.images if e.verdict), *unlabelled], verdict)
        return ImportStatus.CORRECTED, f"It was {was}, and is now {verdict.in_words}."
    if earlier and earlier != verdict:
        study.disputed = not by_reader
        records.update_summary(session, study)
        here = f"It is already here as {earlier.in_words} ({study.file_name})."
        return ImportStatus.CONFLICT, f"{here} {'A reader said so.' if by_reader else _TO_SETTLE}"
    if study.disputed:
        return ImportStatus.CONFLICT, f"Imports have given it two labels. {_TO_SETTLE}"
    if earlier and not unlabelled:
        records.update_summary(session, study)
        return ImportStatus.DUPLICATE, f"It is already here, as {study.file_name}."
    if study.from_test_folder and not study.validation_only:
        return ImportStatus.HELD_OUT, "The same image has come as a test image before."
    if not earlier:
        _note(session, study, new)
    give(session, study, unlabelled, verdict)
    return _added(session, study)


def _added(session: Session, study: Study) -> tuple[ImportStatus, str | None]:
    if study.two_patients:
        other = records.twins(session, study)[0].file_name
        detail = (
            f"{other} has the same pixels, as another patient's. Neither is used until the wrong "
            "one is deleted, or an import corrects the id."
        )
        return ImportStatus.FLAGGED, detail
    is_unsure = study.verdict == Verdict.OTHER
    return (
        ImportStatus.ADDED,
        "It is labelled unsure, and so does not train." if is_unsure else None,
    )


def _labelling(verdict: Verdict, by: Caller, imported: bool) -> Labelling:
    return Labelling(label=verdict, imported=imported, labelled_by=by.name, actor=by.actor)


def _note(session: Session, study: Study, new: Labelling) -> None:
    """The audit log is kept for good, so it is not told the diagnosis."""
    detail = {"replaces_another": True} if study.verdict else {}
    study.verdict = new.label
    study.labels.insert(0, new)
    session.flush()
    by_reader = {e.actor: e.label for e in reversed(study.labels) if not e.imported}
    study.readers_disagree = len(set(by_reader.values())) > 1
    action = "imported label" if new.imported else "labelled study"
    audit.record(session, Topic.STUDY, action, study.id, detail)


def give(
    session: Session,
    study: Study,
    images: Iterable[Image],
    verdict: Verdict,
    is_blind: bool = False,
) -> None:
    """Set the images' verdict, and show any hidden result, to which a reader `is_blind`."""
    for image in images:
        if image.verdict != verdict:
            cohorts.withdraw(session, image)
            image.verdict = verdict
        for prediction in image.predictions:
            if prediction.hidden:
                prediction.hidden, prediction.blind_verdict = False, verdict if is_blind else None
    records.update_summary(session, study)
