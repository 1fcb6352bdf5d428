import uuid
from datetime import date, datetime

import numpy as np
from numpy.typing import ArrayLike
from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, immediateload, mapped_column, relationship, selectinload
from sqlalchemy.orm.interfaces import ORMOption

from app.core.database import Json, Table, now
from app.models.serving import Known
from app.studies.states import Exclusion, ImportTerms, Result, Use, Verdict
from ml.evaluation.metrics import logit, sigmoid
from ml.labels import Label
from ml.patients import Split, split_of
from ml.scope.age_bands import AgeBand
from ml.scope.tags import FRONTAL_VIEWS, Rendition

UNREAD_PRIORITY = -1.0
NOT_SCORED_PRIORITY = 2
BORDERLINE_SCORE = -1.0


def new_id() -> str:
    return uuid.uuid4().hex


def score_of(probability: ArrayLike, threshold: ArrayLike) -> np.ndarray:
    return np.asarray(logit(probability) - logit(threshold))


def _index_of_few(table: str, column: str, flag: str) -> Index:
    """Of the rows that have a rare flag. Each database must see its own spelling of that."""
    name = f"ix_{table}_{flag}"
    return Index(name, column, sqlite_where=text(f"{flag} = 1"), postgresql_where=text(flag))


class Study(Table):
    """One examination: one or more images, with one result and one verdict."""

    __tablename__ = "studies"
    __table_args__ = (
        Index("ix_studies_worklist", "priority", "id", "result", "verdict", "reopened", "read_at"),
        _index_of_few("studies", "id", "two_patients"),
        _index_of_few("studies", "id", "disputed"),
        _index_of_few("studies", "id", "readers_disagree"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    """The id of its first image."""
    file_name: Mapped[str]
    added_at: Mapped[datetime] = mapped_column(default=now)
    study_instance_uid: Mapped[str | None] = mapped_column(index=True)
    accession_number: Mapped[str | None]
    accession_key: Mapped[str | None] = mapped_column(index=True)
    """The accession number as `patient_key` spells it."""
    taken_on: Mapped[date | None]

    patient: Mapped[str | None] = mapped_column(index=True)
    """The id as `patient_key` spells it."""
    patient_id: Mapped[str | None]
    patient_guessed: Mapped[bool] = mapped_column(default=False)
    """Whether the id is only what the file's name suggests."""
    issuer: Mapped[str | None] = mapped_column(index=True)
    patient_name: Mapped[str | None]
    other_names: Mapped[str | None]
    """The name's further spellings, such as the ideographic one, one to a line."""
    stated_age: Mapped[float | None]
    """In years, as a sender last gave it. It counts where no DICOM gives one."""
    search_text: Mapped[str] = mapped_column(default="")

    # The key image's latest prediction and the latest label, so that the worklist reads one table.
    result: Mapped[Result] = mapped_column(default=Result.UNREAD)
    priority: Mapped[float] = mapped_column(default=UNREAD_PRIORITY)
    read_at: Mapped[datetime | None]
    verdict: Mapped[Verdict | None]
    """Given by a person. A prediction never becomes a label."""
    reopened: Mapped[bool] = mapped_column(default=False)
    """Whether a frontal image has come since the verdict, so that it needs reading again."""

    from_test_folder: Mapped[bool] = mapped_column(default=False)
    validation_only: Mapped[bool] = mapped_column(default=False)
    """Kept to refit operating points on. It trains only once it is imported or labelled anew."""
    two_patients: Mapped[bool] = mapped_column(default=False)
    """Whether one of its images is also here as another patient's."""
    disputed: Mapped[bool] = mapped_column(default=False)
    """Whether imports have given it both labels, with no reader to settle it."""
    imported_at: Mapped[datetime | None]
    """When an import last named it."""
    readers_disagree: Mapped[bool] = mapped_column(default=False)
    """Whether the latest verdicts of two readers differ."""

    images: Mapped[list["Image"]] = relationship(
        back_populates="study", order_by="Image.added_at", cascade="all, delete-orphan"
    )
    labels: Mapped[list["Labelling"]] = relationship(
        order_by="Labelling.id.desc()", cascade="all, delete-orphan"
    )

    @property
    def key_image(self) -> "Image":
        """The one that gives the result: the frontal image or, of several, the most suspicious."""
        return max(
            self.images, key=lambda e: (e.may_be_frontal, bool(e.latest), not e.is_copy, e.priority)
        )

    @property
    def predictions(self) -> list["Prediction"]:
        """The one that gives the result, and then the others from the newest."""
        leading = self.key_image.prediction
        every = (prediction for image in self.images for prediction in image.shown_predictions)
        return sorted(every, key=lambda each: (each is leading, each.id), reverse=True)

    def is_open_to(self, terms: ImportTerms) -> bool:
        """Whether the import may replace what earlier imports said of it."""
        if terms.corrects_before is None:
            return False
        return self.imported_at is None or self.imported_at < terms.corrects_before

    @property
    def age_years(self) -> float | None:
        recorded = (image.age_years for image in self.images if image.age_years is not None)
        return next(recorded, self.stated_age)

    @property
    def patient_names(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.patient_name, *(self.other_names or "").splitlines()]))


class Image(Table):
    """One stored file. Training and validation take images, each with its study's verdict."""

    __tablename__ = "images"
    __table_args__ = (
        Index("ix_images_cohorts", "split", "use", "patient", "verdict", "age_band"),
        Index("ix_images_added_at", "added_at"),
        _index_of_few("images", "study_id", "file_damaged"),
        Index(
            "ix_images_bands",
            *("age_band", "use", "patient", "split", "verdict"),
            sqlite_where=text("age_band IS NOT NULL"),
            postgresql_where=text("age_band IS NOT NULL"),
        ),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"), index=True)
    digest: Mapped[str] = mapped_column(index=True)
    """Of the file."""
    file_damaged: Mapped[bool] = mapped_column(default=False)
    """Whether the file was missing or damaged when it was last checked."""
    pixel_digest: Mapped[str] = mapped_column(index=True)
    overview_digest: Mapped[str | None] = mapped_column(index=True)
    """Of a large DICOM, which is scored without being drawn whole."""
    unmatched: Mapped[bool] = mapped_column(default=False, index=True)
    """Whether `pixel_digest` is still `overview_digest`, so that its copies are not known."""
    is_copy: Mapped[bool] = mapped_column(default=False)
    """Whether another image of its study has turned out to have the same pixels."""
    file_name: Mapped[str]
    added_at: Mapped[datetime] = mapped_column(default=now)

    is_dicom: Mapped[bool | None] = mapped_column(index=True)
    """None for a file that an earlier release stored, until `backfill` has read its tags."""
    series_instance_uid: Mapped[str | None] = mapped_column(index=True)
    sop_instance_uid: Mapped[str | None] = mapped_column(index=True)
    modality: Mapped[str | None]
    view: Mapped[str | None] = mapped_column(index=True)
    body_part: Mapped[str | None]
    rendition: Mapped[Rendition | None]
    machine: Mapped[str | None] = mapped_column(index=True)
    age_years: Mapped[float | None]
    """From its DICOM."""
    apparent_band: Mapped[AgeBand | None]
    """From its pixels. None for an earlier release's image, until `backfill` needs it."""
    frontal_chest: Mapped[bool] = mapped_column(default=True)
    """Whether it is a frontal chest X-ray as radiologists read one, and so fit to score."""
    confirmed_frontal_by: Mapped[str | None]
    """The reader who overruled the scope check."""

    verdict: Mapped[Verdict | None]
    """Its study's, unless the image came after that was given."""
    patient: Mapped[str | None]
    """Its study's, so that a cohort is counted from one index."""
    split: Mapped[Split | None]
    """None while it has an `exclusion`."""
    age_band: Mapped[AgeBand | None]
    """Of a held-back image: the cohort that it is counted in."""
    use: Mapped[Use] = mapped_column(default=Use.WAITING)
    last_round: Mapped[int | None]
    """The latest round that took it in for training."""

    study: Mapped[Study] = relationship(back_populates="images")
    predictions: Mapped[list["Prediction"]] = relationship(
        order_by="Prediction.id.desc()", cascade="all, delete-orphan"
    )

    @property
    def latest(self) -> "Prediction | None":
        """Whether or not it may be shown."""
        return next(iter(self.predictions), None)

    @property
    def is_hidden(self) -> bool:
        return self.latest is not None and self.latest.hidden

    @property
    def prediction(self) -> "Prediction | None":
        """The latest, unless shadow mode hides it."""
        return None if self.is_hidden else self.latest

    @property
    def shown_predictions(self) -> list["Prediction"]:
        return [each for each in self.predictions if not each.hidden]

    @property
    def result(self) -> Result:
        return self.latest.result if self.latest else Result.UNREAD

    @property
    def priority(self) -> float:
        return self.latest.priority if self.latest else UNREAD_PRIORITY

    @property
    def known(self) -> Known:
        age = self.study.age_years if self.age_years is None else self.age_years
        ages, confirmed = () if age is None else (age,), self.confirmed_frontal_by is not None
        tags = self.modality, self.view, self.machine
        return Known(*tags, ages, confirmed, self.body_part, self.rendition)

    @property
    def is_for_reading(self) -> bool:
        is_overruled = self.rendition == Rendition.COLOURED and self.confirmed_frontal_by
        return self.rendition in (None, Rendition.FILM) or bool(is_overruled)

    @property
    def may_be_frontal(self) -> bool:
        """A film that its tags call frontal, and the scope check refused, still needs a reader."""
        return self.frontal_chest or (self.view in FRONTAL_VIEWS and self.is_for_reading)

    @property
    def exclusion(self) -> Exclusion | None:
        study = self.study
        reasons = {
            Exclusion.NOT_FOR_READING: not self.is_for_reading,
            Exclusion.NOT_FRONTAL_CHEST: not self.frontal_chest,
            Exclusion.TEST_FOLDER: study.from_test_folder,
            Exclusion.VALIDATION_ONLY: study.validation_only,
            Exclusion.TWO_PATIENTS: study.two_patients,
            Exclusion.DISPUTED: study.disputed,
            Exclusion.UNLABELLED: self.verdict is None,
            Exclusion.OTHER: self.verdict == Verdict.OTHER,
            Exclusion.FILE_DAMAGED: self.file_damaged,
            Exclusion.UNMATCHED: self.unmatched,
            Exclusion.COPY: self.is_copy,
            # It trained before its patient was known, so it cannot judge the model.
            Exclusion.TRAINED_UNNAMED: self.last_round
            and split_of(study.patient) != Split.TRAINING,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)


class Prediction(Table):
    """One answer for one image: a label with its probability, or the reason why there is none."""

    __tablename__ = "predictions"

    id: Mapped[int] = mapped_column(primary_key=True)
    image_id: Mapped[str] = mapped_column(ForeignKey("images.id"), index=True)
    file_name: Mapped[str]
    age_years: Mapped[float | None]
    label: Mapped[Label | None]
    probability: Mapped[float | None]
    reason: Mapped[str | None]
    detail: Mapped[str | None]
    threshold: Mapped[float]
    model_version: Mapped[str] = mapped_column(ForeignKey("model_versions.id"), index=True)
    age_band: Mapped[AgeBand | None]
    """By the record or, where `age_years` is None, by the picture."""
    local_point_id: Mapped[int | None] = mapped_column(ForeignKey("operating_points.id"))
    """None where the version's own operating point was used."""
    hidden: Mapped[bool] = mapped_column(default=False)
    blind_verdict: Mapped[Verdict | None]
    """What the reader said while it was hidden."""
    requested_by: Mapped[str]
    made_at: Mapped[datetime] = mapped_column(default=now, index=True)

    @property
    def result(self) -> Result:
        return Result.HIDDEN if self.hidden else Result(self.label or Result.NOT_SCORED)

    @property
    def score(self) -> float | None:
        """Log-odds above the threshold. Unlike the probability, it compares across groups."""
        if self.probability is None:
            return None
        return float(score_of(self.probability, self.threshold))

    @property
    def is_borderline(self) -> bool:
        return self.score is not None and BORDERLINE_SCORE <= self.score < 0

    @property
    def priority(self) -> float:
        """Likely pneumonia first, then the films with no result to show, then the negatives."""
        if self.hidden:
            return 3 + 1e9 / (1e9 + self.made_at.timestamp())  # The oldest first.
        band = {Result.PNEUMONIA: 4, Result.NOT_SCORED: NOT_SCORED_PRIORITY, Result.NORMAL: 0}[
            self.result
        ]
        return band + (0 if self.score is None else float(sigmoid(self.score)))


class Labelling(Table):
    __tablename__ = "labellings"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"), index=True)
    label: Mapped[Verdict]
    imported: Mapped[bool]
    labelled_by: Mapped[str]
    actor: Mapped[str]
    """As the audit log names them. A user and a token may share a name, but not this."""
    labelled_at: Mapped[datetime] = mapped_column(default=now)


class Departure(Table):
    """A held-back image that has left or changed since its cohort was last used."""

    __tablename__ = "departures"

    image_id: Mapped[str] = mapped_column(primary_key=True)
    """Random once the image is deleted."""
    person: Mapped[str]
    """A hash of the patient's id, to count patients by. Random once they are gone."""
    age_band: Mapped[AgeBand]
    verdict: Mapped[Verdict | None]
    """None once the image is deleted."""


class CountedDay(Table):
    """Monitoring's counts of one past day's predictions. `counted_days.forget` keeps them true."""

    __tablename__ = "counted_days"

    day: Mapped[date] = mapped_column(primary_key=True)
    claim: Mapped[str]
    """Random, so that only the latest to begin counting the day stores a result."""
    counts: Mapped[Json | None]
    """None while it is being counted."""


class Erasure(Table):
    """A patient who has been erased. It can confirm an id, and holds nothing else of them."""

    __tablename__ = "erasures"

    id: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(index=True)
    """The secret of the two hashes. Most rows share it."""
    patient: Mapped[str] = mapped_column(index=True)
    issuer: Mapped[str]


def whole() -> list[ORMOption]:
    """Loads a study with all that pages and exports show of it."""
    of_images = selectinload(Image.predictions), immediateload(Image.study)
    return [selectinload(Study.images).options(*of_images), selectinload(Study.labels)]
