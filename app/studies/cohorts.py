"""The patients that this hospital trains on and validates on.

Two sums that differ by one patient reveal that patient. So a held-back cohort changes by
`MIN_PATIENTS` at once or not at all: newcomers wait until they are many, and others rest when a
few must leave.
"""

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from app.blobs import digest_of
from app.jobs import leases
from app.jobs.tables import JobKind, JobState, Slot
from app.node import Node
from app.node_state import take_lock
from app.studies.states import Use, Verdict
from app.studies.tables import Departure, Study
from ml.dataset import Example
from ml.labels import Label
from ml.patients import MIN_PATIENTS, Split, split_of


class SplitCounts(BaseModel):
    normal: int
    pneumonia: int
    patients: int
    without_patient: int = Field(description="Images with no known patient; each counts as one.")
    in_use: int = Field(description="Images that the latest round used.")
    patients_needed: int = Field(description="How many more before this split can be used.")


DataSummary = dict[Split, SplitCounts]


def summary(session: Session) -> DataSummary:
    return {split: _counts(session, split) for split in Split}


def _counts(session: Session, split: Split) -> SplitCounts:
    images, pneumonia, used, named, patients = session.execute(
        select(
            func.count(),
            func.count().filter(Study.verdict == Verdict.PNEUMONIA),
            func.count().filter(Study.use == Use.IN_USE),
            func.count(Study.patient),
            func.count(Study.patient.distinct()),
        ).where(Study.split == split)
    ).one()
    patients += images - named  # An image with no known patient counts as one.
    towards_minimum = patients
    if split != Split.TRAINING:
        arrived, staying, resting = _outlook(session, split)
        towards_minimum = arrived if len(staying) - len(resting) < MIN_PATIENTS else patients
    return SplitCounts(
        normal=images - pneumonia,
        pneumonia=pneumonia,
        patients=patients,
        without_patient=images - named,
        in_use=used,
        patients_needed=max(MIN_PATIENTS - towards_minimum, 0),
    )


def place(session: Session, study: Study) -> None:
    """Put the study in the split where it belongs now."""
    split = None if study.exclusion else split_of(study.patient)
    if split != study.split:
        withdraw(session, study)
        study.split = split
    left = session.get(Departure, study.id) if split and study.use == Use.WAITING else None
    if left and (left.person, left.verdict) == (_person(study.patient), study.verdict):
        session.delete(left)  # The change was undone before any sum could show it.
        study.use = Use.IN_USE


def withdraw(session: Session, study: Study) -> None:
    """Take the study out of use, before it changes. A job that is using it starts again."""
    if study.use == Use.IN_USE:
        trains = study.split == Split.TRAINING
        if not trains:
            was = {"person": _person(study.patient), "split": study.split, "verdict": study.verdict}
            session.merge(Departure(study_id=study.id, **was))
        job = leases.current(session, Slot.SITE)
        if job and job.state == JobState.RUNNING and trains == (job.kind == JobKind.TRAIN):
            leases.cancel(session, Slot.SITE)
    study.use = Use.WAITING


def training_examples(node: Node, round_number: int) -> list[Example]:
    with node.transaction() as session:
        take_lock(session)
        taken = {"use": Use.IN_USE, "last_round": round_number}
        session.execute(update(Study).filter_by(split=Split.TRAINING).values(taken))
        return in_use(session, node, Split.TRAINING)


def held_back_examples(node: Node, split: Split) -> list[Example]:
    with node.transaction() as session:
        take_lock(session)
        arrived, _, resting = _outlook(session, split)
        if arrived >= MIN_PATIENTS:
            _set_use(session, Study.split == split, Use.IN_USE)
        else:
            _set_use(session, Study.patient.in_(resting) & (Study.use == Use.IN_USE), Use.RESTING)
        session.execute(delete(Departure).filter_by(split=split))
        return in_use(session, node, split)


def _outlook(session: Session, split: Split) -> tuple[int, list[str | None], list[str | None]]:
    """How many patients wait, who is in use, and who of those must rest unless enough wait."""
    staying, resting = _patients(session, split, Use.IN_USE), []
    if departed := set(session.scalars(select(Departure.person).filter_by(split=split))):
        cover = [patient for patient in staying if _person(patient) not in departed]
        resting = cover[: max(MIN_PATIENTS - len(departed), 0)]
    return len(_patients(session, split, Use.WAITING)), staying, resting


def _person(patient: str | None) -> str:
    return digest_of(str(patient).encode())


def _patients(session: Session, split: Split, use: Use) -> list[str | None]:
    patients = select(Study.patient).distinct().filter_by(split=split, use=use)
    return list(session.scalars(patients.order_by(Study.patient)))


def _set_use(session: Session, which: ColumnElement[bool], use: Use) -> None:
    session.execute(update(Study).where(which).values(use=use))


def in_use(session: Session, node: Node, split: Split) -> list[Example]:
    return _examples(session, node, split=split, use=Use.IN_USE)


def everyone_in(session: Session, node: Node, split: Split) -> list[Example]:
    """Waiting and resting patients too, for figures that stay in the hospital."""
    return _examples(session, node, split=split)


def _examples(session: Session, node: Node, **which: Split | Use) -> list[Example]:
    rows = select(Study.digest, Study.verdict, Study.patient).filter_by(**which)
    return [
        Example(node.images.path(digest), digest, Label(str(verdict)), patient)
        for digest, verdict, patient in session.execute(rows)
    ]
