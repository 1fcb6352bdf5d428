import uuid
from datetime import date, datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.database import Table, now
from app.studies.states import Exclusion, Result, Use, Verdict
from ml.labels import Label
from ml.patients import Split, split_of


class Study(Table):
    __tablename__ = "studies"
    __table_args__ = (
        Index("ix_studies_cohorts", "split", "use", "patient", "verdict"),
        Index("ix_studies_worklist", "priority", "id", "result", "verdict", "read_at"),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default=lambda: uuid.uuid4().hex)
    digest: Mapped[str] = mapped_column(index=True)
    """Of the file as it first came."""
    pixel_digest: Mapped[str] = mapped_column(index=True)
    file_name: Mapped[str]
    added_at: Mapped[datetime] = mapped_column(default=now)

    patient: Mapped[str | None]
    """The id as `patient_key` spells it."""
    patient_id: Mapped[str | None]
    patient_name: Mapped[str | None]
    taken_on: Mapped[date | None]
    search_text: Mapped[str] = mapped_column(default="")

    # The latest prediction and label again, so that the worklist reads one table.
    result: Mapped[Result] = mapped_column(default=Result.UNREAD)
    priority: Mapped[float] = mapped_column(default=-1)
    read_at: Mapped[datetime | None]
    verdict: Mapped[Verdict | None]
    """Given by a person. A prediction never becomes a label."""

    frontal_chest: Mapped[bool] = mapped_column(default=True)
    from_test_folder: Mapped[bool] = mapped_column(default=False)
    two_patients: Mapped[bool] = mapped_column(default=False)
    """Whether the same pixels are here under another patient id."""
    disputed: Mapped[bool] = mapped_column(default=False)
    """Whether imports have given it both labels, with no reader to settle it."""
    split: Mapped[Split | None]
    """None while it has an `exclusion`."""
    use: Mapped[Use] = mapped_column(default=Use.WAITING)
    last_round: Mapped[int | None]
    """The latest round that took it in for training."""

    predictions: Mapped[list["Prediction"]] = relationship(
        order_by="Prediction.id.desc()", cascade="all, delete-orphan"
    )
    labels: Mapped[list["Labelling"]] = relationship(
        order_by="Labelling.id.desc()", cascade="all, delete-orphan"
    )

    @classmethod
    def new(cls, digest: str, pixel_digest: str, file_name: str) -> "Study":
        """With the defaults that are read before the insert, so that no update need follow it."""
        flags = {"frontal_chest": True, "from_test_folder": False, "disputed": False}
        file = {"digest": digest, "pixel_digest": pixel_digest, "file_name": file_name}
        return cls(id=uuid.uuid4().hex, use=Use.WAITING, **flags, **file)

    @property
    def exclusion(self) -> Exclusion | None:
        reasons = {
            Exclusion.NOT_FRONTAL_CHEST: not self.frontal_chest,
            Exclusion.TEST_FOLDER: self.from_test_folder,
            Exclusion.TWO_PATIENTS: self.two_patients,
            Exclusion.DISPUTED: self.disputed,
            Exclusion.UNLABELLED: self.verdict is None,
            Exclusion.OTHER: self.verdict == Verdict.OTHER,
            # It trained before its patient was known, so it cannot judge the model.
            Exclusion.TRAINED_UNNAMED: self.last_round and split_of(self.patient) != Split.TRAINING,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)


class Prediction(Table):
    """One reading: a label with its probability, or the reason why there is none."""

    __tablename__ = "predictions"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"), index=True)
    file_name: Mapped[str]
    age_years: Mapped[float | None]
    label: Mapped[Label | None]
    probability: Mapped[float | None]
    reason: Mapped[str | None]
    detail: Mapped[str | None]
    threshold: Mapped[float]
    model_version: Mapped[str] = mapped_column(ForeignKey("model_versions.id"), index=True)
    requested_by: Mapped[str]
    made_at: Mapped[datetime] = mapped_column(default=now)


class Labelling(Table):
    __tablename__ = "labellings"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[str] = mapped_column(ForeignKey("studies.id"), index=True)
    label: Mapped[Verdict]
    imported: Mapped[bool]
    labelled_by: Mapped[str]
    labelled_at: Mapped[datetime] = mapped_column(default=now)


class Departure(Table):
    """A held-back film that has left or changed since its cohort was last used."""

    __tablename__ = "departures"

    study_id: Mapped[str] = mapped_column(primary_key=True)
    """No foreign key, since the study may be deleted."""
    person: Mapped[str]
    """A hash, for the same reason."""
    split: Mapped[Split]
    verdict: Mapped[Verdict]
