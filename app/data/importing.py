"""Adding labelled images to this hospital's data. Adding a file again changes nothing."""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath, PurePosixPath

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.core.errors import InvalidInput
from app.core.lock import take_lock
from app.core.node import Node
from app.data import planning
from app.data.keyed_rows import KeyedRows, LocatedRow
from app.data.label_table import Row
from app.data.outcomes import Outcome, skipped
from app.data.planning import PlannedImage
from app.data.sources import Source
from app.studies import erasures, held_out_images, identity, intake, labelling, records
from app.studies.identity import Identity
from app.studies.intake import Upload
from app.studies.states import PLAIN_IMPORT, ImportStatus, ImportTerms
from app.studies.tables import Study
from ml.patients import patient_key
from ml.refusals import RefusedImage


def import_all(
    node: Node, source: Source, by: Caller, terms: ImportTerms = PLAIN_IMPORT
) -> Iterator[Outcome]:
    """Each image is committed by itself, so an interrupted import keeps what it had added."""
    plan, held_out = planning.plan(source, terms.validation_only), []
    for step in plan.steps:
        if isinstance(step, PlannedImage):
            yield import_image(node, step, source.read, by, plan.keyed, terms)
        elif step.status == ImportStatus.HELD_OUT:
            held_out.append(PlannedImage(path=step.path, label=None, held_out=True))
        else:
            yield step
    for image in held_out:  # Last, so that they also find their copies in this import.
        yield import_image(node, image, source.read, by, plan.keyed, terms)
    if plan.keyed:
        yield from label_stored_studies(node, plan.keyed, by, terms)


def import_image(
    node: Node,
    wanted: PlannedImage,
    read: Callable[[PurePath], bytes],
    by: Caller,
    keyed: KeyedRows | None = None,
    terms: ImportTerms = PLAIN_IMPORT,
) -> Outcome:
    path = PurePosixPath(wanted.path)
    try:
        content = read(path)
        with planning.settled(wanted, content, keyed, terms.validation_only) as step:
            if isinstance(step, PlannedImage):
                upload = Upload(io.BytesIO(content), path, by, step.stated, step.label, terms)
                receipt = intake.take_in(node, upload)
                assert receipt.imported
                with node.transaction() as session:
                    return _outcome(session, wanted.path, receipt.study, *receipt.imported)
    except (RefusedImage, InvalidInput) as refusal:
        return skipped(path, str(refusal))
    if step.status == ImportStatus.HELD_OUT:
        step.detail = held_out_images.keep_out_copies(node, content, by) or step.detail
    return step


def label_stored_studies(
    node: Node, keyed: KeyedRows, by: Caller, terms: ImportTerms
) -> Iterator[Outcome]:
    """For the rows that named no file of the import."""
    for mentions in keyed.unused():
        with node.transaction(by.actor) as session:
            take_lock(session)
            outcome = label_stored_study(session, mentions, by, terms)
        yield outcome


def label_stored_study(
    session: Session, mentions: list[LocatedRow], by: Caller, terms: ImportTerms
) -> Outcome:
    where, row = mentions[0]
    key, with_key = row.accession_number or row.study_instance_uid, _with_key(session, row)
    if not (studies := studies_named(session, row)):
        whose = f" of patient {row.patient}" if with_key else ""
        return skipped(where, f"No file of this import, and no study{whose} here, has “{key}”.")
    if len(studies := [each for each in studies if each.key_image.may_be_frontal]) != 1:
        fault = "Several studies have it." if studies else "Its study has no frontal image."
        return skipped(where, f"“{key}” cannot be labelled. {fault}")

    [study], place = studies, PurePosixPath(where)
    step = planning.decide(place, mentions, ignore_folder=True, with_test=terms.validation_only)
    if isinstance(step, Outcome):
        if step.status == ImportStatus.HELD_OUT:
            step.detail = held_out_images.keep_out(session, study) or step.detail
        return step
    assert step.label
    records.note_study(study, Identity(patient_id=step.patient))
    records.note_purpose(study, terms.validation_only)
    study.from_test_folder |= step.held_out
    named = [] if study.verdict else study.images  # An image that came later needs its own look.
    status, detail = labelling.import_label(session, study, named, step.label, by, terms)
    return _outcome(session, where, study, status, detail)


def _outcome(
    session: Session, path: str, study: Study, status: ImportStatus, detail: str | None
) -> Outcome:
    warning = (
        erasures.WARNING if erasures.was_erased(session, study.patient, study.issuer) else None
    )
    return Outcome(path=path, status=status, detail=detail, warning=warning)


def studies_named(session: Session, row: Row) -> list[Study]:
    return [e for e in _with_key(session, row) if not identity.differ(e.patient_id, row.patient)]


def _with_key(session: Session, row: Row) -> Sequence[Study]:
    accession = row.accession_number and patient_key(row.accession_number)
    keys = (Study.study_instance_uid, row.study_instance_uid), (Study.accession_key, accession)
    found = (
        session.scalars(select(Study).where(key == value)).all() for key, value in keys if value
    )
    return next(filter(None, found), [])
