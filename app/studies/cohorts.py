"""The patients that this hospital trains on and validates on.

A cohort is the held-back patients of one age band, whose scores the hub gets as one sum. Two sums
that differ by one patient reveal that patient. So a cohort changes by
`MIN_PATIENTS` patients at once or not at all. New patients wait until there are that many. When
fewer leave, others are set aside with them ("rest") to make up the number.
"""

from collections import Counter, defaultdict

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session, joinedload

from app.core.blobs import digest_of
from app.core.lock import take_lock
from app.core.node import Node
from app.jobs import leases
from app.jobs.tables import JobKind, JobState, Slot
from app.models import ages
from app.models.tables import StatedAges
from app.studies.states import Use, Verdict
from app.studies.tables import Departure, Image, new_id
from ml.labels import Finding
from ml.patients import MIN_PATIENTS, Split, split_of
from ml.scope.age_bands import AgeBand
from ml.training.examples import Example


class SplitCounts(BaseModel):
    normal: int
    pneumonia: int
    other_finding: int
    patients: int
    without_patient: int = Field(description="Images with no known patient; each counts as one.")
    in_use: int = Field(description="Images that the latest round used.")
    patients_needed: int = Field(description="How many more before this split can be used.")

    @property
    def images(self) -> int:
        return self.normal + self.pneumonia + self.other_finding


DataSummary = dict[Split, SplitCounts]


HELD_BACK = Image.split.in_([Split.CALIBRATION, Split.VALIDATION])


def summary(session: Session) -> DataSummary:
    """It goes through every labelled image, unlike the counts of patients needed."""
    training, held_back = training_patients_needed(session), held_back_patients_needed(session)
    return {
        split: _counts(session, split, training if split == Split.TRAINING else held_back)
        for split in Split
    }


def training_patients_needed(session: Session) -> int:
    people = select(func.coalesce(Image.patient, Image.id)).filter_by(split=Split.TRAINING)
    return MIN_PATIENTS - len(session.scalars(people.distinct().limit(MIN_PATIENTS)).all())


def held_back_patients_needed(session: Session) -> int:
    """The two held-back splits are used together, and one age band's cohort is enough."""
    return min(patients_needed(session, band) for band in AgeBand)


def training_images(session: Session) -> int:
    return session.scalars(select(func.count()).where(Image.split == Split.TRAINING)).one()


def _counts(session: Session, split: Split, needed: int) -> SplitCounts:
    images, pneumonia, other, used, named, patients = session.execute(
        select(
            func.count(),
            func.count().filter(Image.verdict == Verdict.PNEUMONIA),
            func.count().filter(Image.verdict == Verdict.OTHER_FINDING),
            func.count().filter(Image.use == Use.IN_USE),
            func.count(Image.patient),
            func.count(Image.patient.distinct()),
        ).where(Image.split == split)
    ).one()
    patients += images - named  # An image with no known patient counts as one.
    return SplitCounts(
        normal=images - pneumonia - other,
        pneumonia=pneumonia,
        other_finding=other,
        patients=patients,
        without_patient=images - named,
        in_use=used,
        patients_needed=needed,
    )


def held_back_bands(session: Session) -> dict[AgeBand, Counter[Verdict]]:
    """The held-back images of each verdict, by age band."""
    kinds = Image.age_band, Image.verdict
    counts = defaultdict[AgeBand, Counter[Verdict]](Counter)
    for band, verdict, count in session.execute(
        select(*kinds, func.count()).where(HELD_BACK).group_by(*kinds)
    ):
        if band and verdict:
            counts[band][verdict] = count
    return {band: counts[band] for band in AgeBand if band in counts}


def patients_needed(session: Session, band: AgeBand) -> int:
    """Before the band's cohort can be used."""
    arrived, staying, resting = _pending_changes(session, band)
    return 0 if len(staying) - len(resting) >= MIN_PATIENTS else max(MIN_PATIENTS - arrived, 0)


def place(session: Session, image: Image) -> None:
    """Put the image in the split and the cohort where it belongs now."""
    patient = image.study.patient
    split = None if image.exclusion else split_of(patient)
    band = _band_of(session, image) if split not in (None, Split.TRAINING) else None
    if (split, patient, band) != (image.split, image.patient, image.age_band):
        withdraw(session, image)
        image.split, image.patient, image.age_band = split, patient, band
    left = session.get(Departure, image.id) if band and image.use == Use.WAITING else None
    if left and (left.person, left.verdict, left.age_band) == (
        _person(patient),
        image.verdict,
        band,
    ):
        session.delete(left)  # The change was undone before any sum could show it.
        image.use = Use.IN_USE


def _band_of(session: Session, image: Image) -> AgeBand | None:
    if (recorded := image.known.age) is not None:
        return AgeBand.of(recorded)
    if image.apparent_band is None:
        return None
    return AgeBand.of(ages.age_of(None, image.apparent_band, StatedAges.of(session).range))


def place_held_back(session: Session) -> None:
    """After the hospital's stated ages have changed."""
    for image in session.scalars(
        select(Image).where(HELD_BACK).options(joinedload(Image.study))
    ).all():
        place(session, image)


def withdraw(session: Session, image: Image) -> None:
    """Take the image out of use, before it changes."""
    if image.use == Use.IN_USE and image.age_band:
        _depart(session, image, image.age_band)
    restart_job_using(session, image)
    image.use = Use.WAITING


def _depart(session: Session, image: Image, band: AgeBand) -> None:
    person = _person(image.patient)
    session.merge(Departure(image_id=image.id, person=person, age_band=band, verdict=image.verdict))


def forget_deleted(session: Session, image_ids: list[str]) -> None:
    """Of deleted images, keep only how many patients of which age band have left."""
    gone = session.scalars(select(Departure).where(Departure.image_id.in_(image_ids))).all()
    if not gone:
        return
    for departure in gone:
        departure.image_id, departure.verdict = new_id(), None
    people = set(session.scalars(select(Departure.person)))
    people -= set(session.scalars(select(Departure.person).where(Departure.verdict.is_not(None))))
    in_use = select(Image.patient).distinct().where(HELD_BACK).filter_by(use=Use.IN_USE)
    for person in people - set(map(_person, session.scalars(in_use))):
        session.execute(update(Departure).filter_by(person=person).values(person=new_id()))


def cover_split_into_bands(session: Session) -> None:
    """The first release sent one sum over all ages. Those in small bands now drop out of it."""
    sizes = {band: len(_patients(session, band, Use.IN_USE)) for band in AgeBand}
    largest = max(sizes, key=sizes.__getitem__)
    small = [band for band, size in sizes.items() if size < MIN_PATIENTS and band != largest]
    in_use = select(Image).where(HELD_BACK, Image.age_band.in_(small)).filter_by(use=Use.IN_USE)
    for image in session.scalars(in_use).all():
        _depart(session, image, largest)
        image.use = Use.WAITING


def restart_job_using(session: Session, image: Image) -> None:
    """The next check-in with the hub brings the job back."""
    job = leases.current(session, Slot.SITE) if image.use == Use.IN_USE else None
    trains = image.split == Split.TRAINING
    if job and job.state == JobState.RUNNING and trains == (job.kind != JobKind.VALIDATE):
        leases.cancel(session, Slot.SITE)


def training_examples(node: Node, round_number: int) -> list[Example]:
    with node.transaction() as session:
        take_lock(session)
        taken = {"use": Use.IN_USE, "last_round": round_number}
        session.execute(update(Image).filter_by(split=Split.TRAINING).values(taken))
        return training_in_use(session, node)


def held_back_examples(node: Node) -> dict[AgeBand, list[Example]]:
    """The cohorts that have enough patients to hide one."""
    usable = {}
    with node.transaction() as session:
        take_lock(session)
        for band in AgeBand:
            arrived, _, resting = _pending_changes(session, band)
            cohort = HELD_BACK & (Image.age_band == band)
            if arrived >= MIN_PATIENTS:
                _set_use(session, cohort, Use.IN_USE)
            else:
                _set_use(
                    session,
                    cohort & Image.patient.in_(resting) & (Image.use == Use.IN_USE),
                    Use.RESTING,
                )
            examples = _in_use(session, node, cohort)
            if len({example.person for example in examples}) >= MIN_PATIENTS:
                usable[band] = examples
        session.execute(delete(Departure))
    return usable


def _pending_changes(
    session: Session, band: AgeBand
) -> tuple[int, list[str | None], list[str | None]]:
    """The number of new patients, those in use, and those to set aside if the new are too few.

    The first two stop at a number that is enough for any decision.
    """
    enough = 2 * MIN_PATIENTS
    staying, resting = _patients(session, band, Use.IN_USE, enough), []
    if departed := set(session.scalars(select(Departure.person).filter_by(age_band=band))):
        others = [patient for patient in staying if _person(patient) not in departed]
        resting = others[: max(MIN_PATIENTS - len(departed), 0)]
    return len(_patients(session, band, Use.WAITING, enough)), staying, resting


def _person(patient: str | None) -> str:
    return digest_of(str(patient).encode())


def _patients(
    session: Session, band: AgeBand, use: Use, most: int | None = None
) -> list[str | None]:
    patients = select(Image.patient).distinct().where(HELD_BACK).filter_by(age_band=band, use=use)
    return list(session.scalars(patients.order_by(Image.patient).limit(most)))


def _set_use(session: Session, which: ColumnElement[bool], use: Use) -> None:
    session.execute(update(Image).where(which).values(use=use))


def training_in_use(session: Session, node: Node) -> list[Example]:
    return _in_use(session, node, Image.split == Split.TRAINING)


def _in_use(session: Session, node: Node, which: ColumnElement[bool]) -> list[Example]:
    rows = select(Image.digest, Image.verdict, Image.patient).where(which, Image.use == Use.IN_USE)
    return [
        Example(node.images.path(digest), digest, Finding(str(verdict)), patient)
        for digest, verdict, patient in session.execute(rows)
    ]
