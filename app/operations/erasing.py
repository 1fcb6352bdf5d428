"""Erasing a patient: every study, file and cached copy, and whatever still waits in the inbox."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from pydantic import BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.connections.tables import Instance, Pull
from app.core import compacting
from app.core.database import act_as
from app.core.errors import Conflict, NotFound
from app.core.fields import Identifier, Input, Words
from app.core.formats import counted
from app.core.lock import take_lock
from app.core.node import Node
from app.data.held_tables import HeldTables
from app.pacs import examinations, inbox
from app.studies import archive, erasures, matching, records
from app.studies.erasures import ListedErasure, fingerprint
from app.studies.tables import Erasure, Image, Study, whole
from ml.patients import patient_key

_COMPACTION_OWED = "compaction-owed"
_TABLES = (
    "studies",
    "images",
    "predictions",
    "labellings",
    "departures",
    "counted_days",
    "instances",
    "reports",
    "pulls",
)
"""Those that hold something of a patient."""


class Patient(Input):
    patient: Identifier = Field(description="The whole id, in any spelling.")
    issuer: Words | None = Field(
        default=None, description="Needed if several gave out that id. Empty stands for none."
    )
    even_if_absent: bool = Field(
        default=False, description="List the erasure for restores, though nothing is stored now."
    )


class StudyToErase(BaseModel, from_attributes=True):
    id: str
    patient_id: str
    issuer: str | None
    patient_name: str | None
    accession_number: str | None
    taken_on: date | None
    added_at: datetime
    files: int


class ErasurePlan(BaseModel):
    studies: list[StudyToErase]
    unfiled_images: int = Field(description="DICOM images that are not in a study yet.")
    notes: list[str] = Field(description="What else there is to know, in sentences.")

    @property
    def extent(self) -> str:
        files = sum(study.files for study in self.studies) + self.unfiled_images
        studies = f"{len(self.studies):,} {'study' if len(self.studies) == 1 else 'studies'}"
        return f"{studies} and {counted(files, 'file')}"


@dataclass(frozen=True)
class _Holdings:
    """What the node has under one patient id and one issuer."""

    issuer: str | None
    studies: list[Study]
    unfiled: list[Instance]


def plan(node: Node, named: Patient, by: str) -> ErasurePlan:
    _gather_copies(node, named)
    with node.session() as session:
        act_as(session, by)
        audit.record_view(session, "previewed", "erasure")
        return _plan(session, *_chosen(session, named))


def erase(node: Node, named: Patient, by: str, seen: Collection[str] | None = None) -> ErasurePlan:
    """`seen` has the studies that the admin was shown, so that nothing else goes unasked."""
    _gather_copies(node, named)
    with node.transaction(by) as session:
        take_lock(session)
        chosen, others = _chosen(session, named)
        done = _plan(session, chosen, others)
        if seen is not None and not {study.id for study in done.studies} <= set(seen):
            detail = "Another study of this patient has arrived. Nothing was erased. Look again."
            raise Conflict("patient_changed", detail)
        issuers = {named.issuer or None, *(each.issuer for each in chosen)}
        if named.issuer is None and issuers == {None}:
            issuers.add(erasures.ONLY_ISSUER)
        erasures.note(session, node, named.patient, issuers)
        _remove(session, node, named.patient, chosen)
    if not compact(node):
        done.notes.append(
            "The database was too busy, or the disk too full, to rewrite its files, which still "
            "hold traces of the deleted rows. A serving node tries again every ten minutes, and "
            "so does `pneumofed compact`."
        )
    return done


def catch_up(node: Node) -> int:
    """Carry out the listed erasures that the database has missed. Returns how many studies went."""
    with node.transaction() as session:
        if not erasures.not_carried_out(session, node):
            return 0
    matching.match_all(node)
    with node.transaction() as session:
        take_lock(session)
        missed, studies = erasures.not_carried_out(session, node), 0
        for patient, issuers in _listed_patients(session, missed).items():
            held = _holdings(session, patient)
            is_clear = sum(bool(each.issuer) for each in held) <= 1
            takes_all = is_clear and _is_among(erasures.ONLY_ISSUER, issuers)
            chosen = [each for each in held if takes_all or _is_among(each.issuer, issuers)]
            studies += sum(len(each.studies) for each in chosen)
            _remove(session, node, patient, chosen)
        session.add_all(Erasure(**each.model_dump()) for each in missed)
    compact(node)
    return studies


def compact(node: Node) -> bool:
    """Until it succeeds, a file in the home says that it is owed."""
    (owed := node.home / _COMPACTION_OWED).touch()
    if is_done := compacting.compact(node, _TABLES):
        owed.unlink(missing_ok=True)
    return is_done


def compact_if_owed(node: Node) -> None:
    if (node.home / _COMPACTION_OWED).exists():
        compact(node)


def _gather_copies(node: Node, named: Patient) -> None:
    """A copy that came without an id joins the patient's study, and so goes with it."""
    may_be_theirs = (Study.patient == patient_key(named.patient)) | Study.patient.is_(None)
    matching.match_all(node, Image.study.has(may_be_theirs | Study.patient_guessed))


def _listed_patients(
    session: Session, listed: Sequence[ListedErasure]
) -> dict[str, list[ListedErasure]]:
    here = set(session.scalars(select(Study.patient).distinct()))
    here |= {examinations.patient_of(each)[0] for each in _unfiled(session)}
    found: dict[str, list[ListedErasure]] = {}
    for key in {each.key for each in listed}:
        by_hash = {fingerprint(key, patient): patient for patient in here if patient}
        for each in listed:
            if each.key == key and each.patient in by_hash:
                found.setdefault(patient_key(by_hash[each.patient]), []).append(each)
    return found


def _is_among(issuer: str | None, listed: list[ListedErasure]) -> bool:
    return any(fingerprint(each.key, issuer) == each.issuer for each in listed)


def _unfiled(session: Session) -> Sequence[Instance]:
    return session.scalars(select(Instance).filter_by(image_id=None)).all()


def _holdings(session: Session, patient: str) -> list[_Holdings]:
    by_issuer: dict[str, _Holdings] = {}

    def of(issuer: str | None) -> _Holdings:
        return by_issuer.setdefault(patient_key(issuer or ""), _Holdings(issuer, [], []))

    own = select(Study).filter_by(patient=patient_key(patient)).order_by(Study.added_at)
    for study in session.scalars(own.options(*whole())):
        of(study.issuer).studies.append(study)
    for instance in _unfiled(session):
        named, issuer = examinations.patient_of(instance)
        if named and patient_key(named) == patient_key(patient):
            of(issuer).unfiled.append(instance)
    return list(by_issuer.values())


def _chosen(session: Session, named: Patient) -> tuple[list[_Holdings], list[_Holdings]]:
    """This patient's holdings, and those of others with the same id."""
    patient, issuer = named.patient, named.issuer
    held = _holdings(session, patient)
    issuers = " and ".join(sorted(f"“{each.issuer}”" for each in held if each.issuer))
    if issuer is None and sum(bool(each.issuer) for each in held) > 1:
        detail = f"The id {patient} belongs to different patients at {issuers}. Name the issuer."
        raise Conflict("ambiguous_patient", detail)
    wanted = None if issuer is None else patient_key(issuer)
    chosen = [each for each in held if wanted in (None, patient_key(each.issuer or ""))]
    if not chosen and not named.even_if_absent:
        hint = f" That id is here from {issuers or 'no named issuer'}." if held else ""
        if erasures.was_erased(session, patient, issuer):
            raise NotFound(f"That patient has been erased already.{hint}")
        raise NotFound(
            f"This node holds nothing of that patient now.{hint} If an earlier backup may, erase "
            "them “even if absent”, so that a restore does too."
        )
    return chosen, [each for each in held if each not in chosen]


def _plan(session: Session, chosen: list[_Holdings], others: list[_Holdings]) -> ErasurePlan:
    studies = [study for each in chosen for study in each.studies]
    notes = [
        f"The same id {f'from “{each.issuer}”' if each.issuer else 'with no issuer'} counts as "
        "another patient, and stays."
        for each in others
    ]
    for header in (instance.header for each in chosen for instance in each.unfiled):
        said = (header.get(name) for name in ("PatientID", "PatientName", "AccessionNumber"))
        notes.append(f"An image that is in no study goes too: {', '.join(filter(None, said))}.")
    if not chosen:
        notes.append("Nothing is stored now. A restore will erase this patient from a backup.")
    twins = {twin for study in studies for twin in records.twins(session, study)} - set(studies)
    notes += [
        f"Study {twin.id} has the same pixels under another patient id, and stays."
        for twin in twins
    ]
    if last_round := max((i.last_round or 0 for e in studies for i in e.images), default=0):
        notes.append(f"Models trained up to round {last_round} keep what they have learnt.")
    shown = [
        StudyToErase.model_validate(vars(study) | {"files": len(study.images)}) for study in studies
    ]
    unfiled = sum(len(each.unfiled) for each in chosen)
    return ErasurePlan(studies=shown, unfiled_images=unfiled, notes=notes)


def _remove(session: Session, node: Node, patient: str, chosen: list[_Holdings]) -> None:
    """The files go before the commit, as when one study is deleted."""
    studies = [study for each in chosen for study in each.studies]
    images = [image.id for study in studies for image in study.images]
    instances = [instance for each in chosen for instance in each.unfiled]
    instances += session.scalars(select(Instance).where(Instance.image_id.in_(images)))
    uids = {each.study_instance_uid for each in instances} | {e.study_instance_uid for e in studies}
    session.execute(delete(Pull).where(Pull.study_instance_uid.in_(uids)))
    for instance in instances:
        session.delete(instance)
    session.flush()
    for digest in {each.digest for each in instances} - inbox.unfiled_digests(session):
        node.inbox.path(digest).unlink(missing_ok=True)
    numbers = {study.accession_number for study in studies}
    node.service(HeldTables).discard_naming({patient, *filter(None, numbers | uids)})
    audit.record(session, Topic.STUDY, "erased a patient", detail={"studies": len(studies)})
    for study in studies:
        archive.remove(session, node, study, "Its patient was erased.")
