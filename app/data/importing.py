"""Adding labelled images to this hospital's data. Adding a file again changes nothing."""

import io
from collections.abc import Callable, Iterator
from pathlib import PurePath, PurePosixPath

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.core.errors import InvalidInput
from app.core.lock import take_lock
from app.core.node import Node
from app.data import planning
from app.data.keyed_rows import KeyedRows, Mention
from app.data.outcomes import Outcome, skipped
from app.data.planning import Wanted
from app.data.sources import Source
from app.studies import archive, filing, identity, intake
from app.studies.identity import Stated
from app.studies.intake import Upload
from app.studies.states import ImportStatus, Verdict
from app.studies.tables import Study
from ml.imaging import decoding
from ml.imaging.film import DicomMetadata
from ml.patients import patient_key
from ml.refusals import RefusedImage


def import_all(node: Node, source: Source, by: Caller) -> Iterator[Outcome]:
    """Each image is committed by itself, so an interrupted import keeps what it had added."""
    plan = planning.plan(source.paths, source.read)
    for step in plan.steps:
        if isinstance(step, Outcome):
            yield step
        else:
            yield import_image(node, step, source.read, by, plan.keyed)
    if plan.keyed:
        yield from label_stored_studies(node, plan.keyed, by)


def import_image(
    node: Node,
    wanted: Wanted,
    read: Callable[[PurePath], bytes],
    by: Caller,
    keyed: KeyedRows | None = None,
) -> Outcome:
    path = PurePosixPath(wanted.path)
    try:
        content = read(path)
        tags = decoding.read_metadata(content) if keyed else None
        rows = keyed.of_file(tags) if keyed and tags else []
        step = planning.decide(path, [wanted.as_mention(), *rows], has_table=keyed is not None)
        if isinstance(step, Outcome):
            return step
        stated = Stated(step.patient, step.accession_number, step.study_instance_uid)
        upload = Upload(io.BytesIO(content), path, by, stated, Verdict(str(step.label)))
        imported = intake.take_in(node, upload).imported
    except (RefusedImage, InvalidInput) as refusal:
        return skipped(path, str(refusal))
    assert imported
    return Outcome(path=wanted.path, status=imported[0], detail=imported[1])


def label_stored_studies(node: Node, keyed: KeyedRows, by: Caller) -> Iterator[Outcome]:
    """For the rows that named no file of the import."""
    for mentions in keyed.without_file():
        with node.transaction(by.actor) as session:
            take_lock(session)
            outcome = _label_stored_study(session, mentions, by)
        yield outcome


def _label_stored_study(session: Session, mentions: list[Mention], by: Caller) -> Outcome:
    where, row = mentions[0]
    if row.study_instance_uid:
        key, has_key = row.study_instance_uid, Study.study_instance_uid == row.study_instance_uid
    else:
        key = row.accession_number or ""
        has_key = Study.accession_key == patient_key(key)
    with_key = session.scalars(select(Study).where(has_key)).all()
    studies = [each for each in with_key if not identity.differ(each.patient_id, row.patient)]
    if not studies:
        whose = f" of patient {row.patient}" if with_key else ""
        return skipped(where, f"No file of this import, and no study{whose} here, has “{key}”.")
    if len(studies := [each for each in studies if each.key_image.may_be_frontal]) != 1:
        fault = "Several studies have it." if studies else "Its study has no frontal image."
        return skipped(where, f"“{key}” cannot be labelled. {fault}")

    [study], step = studies, planning.decide(PurePosixPath(where), mentions, has_table=True)
    if isinstance(step, Outcome):
        study.from_test_folder |= step.status == ImportStatus.HELD_OUT
        filing.refresh(session, study)
        return step
    filing.note_tags(study.key_image, DicomMetadata(patient_id=step.patient))
    status, detail = archive.import_label(session, study, Verdict(str(step.label)), by)
    return Outcome(path=where, status=status, detail=detail)
