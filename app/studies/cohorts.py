"""The patients that this hospital trains on and validates on.

Two sums that differ by one patient reveal that patient. So a held-back cohort changes by
`MIN_PATIENTS` patients at once or not at all. New patients wait until there are that many. When
fewer leave, others are set aside with them ("rest") to make up the number.
"""

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from app.core.blobs import digest_of
from app.core.lock import take_lock
from app.core.node import Node
from app.jobs import leases
from app.jobs.tables import JobKind, JobState, Slot
from app.studies.states import Use, Verdict
from app.studies.tables import Departure, Image
from ml.labels import Label
from ml.patients import MIN_PATIENTS, Split, split_of
from ml.training.dataset import Example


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
            func.count().filter(Image.verdict == Verdict.PNEUMONIA),
            func.count().filter(Image.use == Use.IN_USE),
            func.count(Image.patient),
            func.count(Image.patient.distinct()),
        ).where(Image.split == split)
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


def place(session: Session, image: Image) -> None:
    """Put the image in the split where it belongs now."""
    patient = image.study.patient
    split = None if image.exclusion else split_of(patient)
    if (split, patient) != (image.split, image.patient):
        withdraw(session, image)
        image.split, image.patient = split, patient
    left = session.get(Departure, image.id) if split and image.use == Use.WAITING else None
    if left and (left.person, left.verdict) == (_person(patient), image.verdict):
        session.delete(left)  # The change was undone before any sum could show it.
        image.use = Use.IN_USE


def withdraw(session: Session, image: Image) -> None:
    """Take the image out of use, before it changes."""
    if image.use == Use.IN_USE and image.split != Split.TRAINING:
        was = {"person": _person(image.patient), "split": image.split, "verdict": image.verdict}
        session.merge(Departure(image_id=image.id, **was))
    restart_job_using(session, image)
    image.use = Use.WAITING


def restart_job_using(session: Session, image: Image) -> None:
    """The next check-in with the hub brings the job back."""
    job = leases.current(session, Slot.SITE) if image.use == Use.IN_USE else None
    trains = image.split == Split.TRAINING
    if job and job.state == JobState.RUNNING and trains == (job.kind == JobKind.TRAIN):
        leases.cancel(session, Slot.SITE)


def training_examples(node: Node, round_number: int) -> list[Example]:
    with node.transaction() as session:
        take_lock(session)
        taken = {"use": Use.IN_USE, "last_round": round_number}
        session.execute(update(Image).filter_by(split=Split.TRAINING).values(taken))
        return in_use(session, node, Split.TRAINING)


def held_back_examples(node: Node, split: Split) -> list[Example]:
    with node.transaction() as session:
        take_lock(session)
        arrived, _, resting = _outlook(session, split)
        if arrived >= MIN_PATIENTS:
            _set_use(session, Image.split == split, Use.IN_USE)
        else:
            _set_use(session, Image.patient.in_(resting) & (Image.use == Use.IN_USE), Use.RESTING)
        session.execute(delete(Departure).filter_by(split=split))
        return in_use(session, node, split)


def _outlook(session: Session, split: Split) -> tuple[int, list[str | None], list[str | None]]:
    """The number of new patients, those in use, and those to set aside if the new are too few."""
    staying, resting = _patients(session, split, Use.IN_USE), []
    if departed := set(session.scalars(select(Departure.person).filter_by(split=split))):
        cover = [patient for patient in staying if _person(patient) not in departed]
        resting = cover[: max(MIN_PATIENTS - len(departed), 0)]
    return len(_patients(session, split, Use.WAITING)), staying, resting


def _person(patient: str | None) -> str:
    return digest_of(str(patient).encode())


def _patients(session: Session, split: Split, use: Use) -> list[str | None]:
    patients = select(Image.patient).distinct().filter_by(split=split, use=use)
    return list(session.scalars(patients.order_by(Image.patient)))


def _set_use(session: Session, which: ColumnElement[bool], use: Use) -> None:
    session.execute(update(Image).where(which).values(use=use))


def in_use(session: Session, node: Node, split: Split) -> list[Example]:
    return _examples(session, node, split=split, use=Use.IN_USE)


def everyone_in(session: Session, node: Node, split: Split) -> list[Example]:
    """Waiting and resting patients too, for figures that stay in the hospital."""
    return _examples(session, node, split=split)


def _examples(session: Session, node: Node, **which: Split | Use) -> list[Example]:
    rows = select(Image.digest, Image.verdict, Image.patient).filter_by(**which)
    return [
        Example(node.images.path(digest), digest, Label(str(verdict)), patient)
        for digest, verdict, patient in session.execute(rows)
    ]
