from datetime import date, datetime
from typing import Any, Literal, Self

from pydantic import AliasPath, BaseModel, Field

from app.core.fields import HexId, Input, is_none
from app.studies.answer import Answer
from app.studies.intake import Receipt
from app.studies.labelling import Seen
from app.studies.states import Exclusion, Result, Verdict
from app.web.errors import ProblemDocument
from ml.labels import Label
from ml.patients import Split
from ml.refusals import NotForReading, NotFrontalChest
from ml.scope.age_bands import AgeBand


class BatchItem(BaseModel):
    """Exactly one of `result` and `problem` is there."""

    file: str
    result: Answer | None = Field(default=None, exclude_if=is_none)
    problem: ProblemDocument | None = Field(default=None, exclude_if=is_none)


class UploadOutcome(BaseModel):
    """What became of a file that was dropped on the reading room."""

    outcome: Result | Literal["failed", "ignored", "other_view", "duplicate"]
    detail: str | None = None
    study: str | None = None
    priority: float | None = Field(default=None, description="Its study's, on the worklist.")

    @classmethod
    def of(cls, receipt: Receipt) -> Self:
        study, prediction = receipt.study, receipt.prediction
        assert prediction
        is_unfit = prediction.reason in (NotFrontalChest.reason, NotForReading.reason)
        is_extra = is_unfit and study.key_image.frontal_chest
        outcome = "other_view" if is_extra else prediction.result
        return cls(
            outcome=outcome if receipt.is_new else "duplicate",
            study=study.id,
            priority=study.priority,
        )


class PredictionOut(BaseModel, from_attributes=True):
    image_id: str
    file_name: str
    age_years: float | None
    label: Label | None = Field(description="Null if it was out of scope.")
    probability: float | None
    score: float | None = Field(description="Log-odds above the threshold.")
    age_band: AgeBand | None = Field(description="From the picture, if `age_years` is null.")
    local_point_id: int | None = Field(description="Null for the version's own operating point.")
    reason: str | None
    detail: str | None
    threshold: float
    model_version: str
    requested_by: str
    made_at: datetime


class NewLabel(Input):
    label: Verdict = Field(description="`other_finding` trains as a negative; `other` is unsure.")
    images: list[HexId] | None = Field(
        default=None, description="The images that the reader saw. A newer frontal one gives 409."
    )
    seen_label: Verdict | None = Field(
        default=None,
        description="The study's label as the reader saw it, or null for none. If it is sent, and "
        "someone else has since given another label, the answer is 409 `label_conflict`.",
    )

    @property
    def seen(self) -> Seen:
        return Seen(
            self.images, [self.seen_label] if "seen_label" in self.model_fields_set else None
        )


class LabellingOut(BaseModel, from_attributes=True):
    label: Verdict
    imported: bool
    labelled_by: str
    actor: str = Field(description="Who that is in the audit log. No two accounts share it.")
    labelled_at: datetime


class ImageOut(BaseModel, from_attributes=True):
    id: str
    file_name: str
    series_instance_uid: str | None
    sop_instance_uid: str | None
    view: str | None = Field(description="As the DICOM gives it, such as `PA`, `AP` or `LL`.")
    machine: str | None = Field(description="The X-ray machine's maker, model, station and serial.")
    frontal_chest: bool
    confirmed_frontal_by: str | None = Field(
        description="The reader who overruled the scope check."
    )
    split: Split | None
    exclusion: Exclusion | None


def _of_key_image(name: str, description: str) -> Any:
    return Field(validation_alias=AliasPath("key_image", name), description=description)


class StudyOut(BaseModel, from_attributes=True):
    id: str
    file_name: str
    added_at: datetime
    accession_number: str | None
    study_instance_uid: str | None
    patient_id: str | None
    issuer: str | None = Field(description="Of the patient's id.")
    patient_name: str | None
    age_years: float | None
    taken_on: date | None
    result: Result = Field(description="Of its most suspicious frontal image.")
    verdict: Verdict | None = Field(description="The latest label that a person gave.")
    reopened: bool = Field(description="A frontal image has come since that label was given.")
    two_patients: bool = Field(description="The same pixels are here as another patient's.")
    readers_disagree: bool = Field(description="Two readers' latest verdicts differ.")
    key_image_id: str = _of_key_image("id", "The image that gives the result.")
    split: Split | None = _of_key_image("split", "Of that image, as the next two are.")
    exclusion: Exclusion | None = _of_key_image("exclusion", "Why it is in no split.")
    last_round: int | None = _of_key_image("last_round", "The latest round that trained on it.")
    images: list[ImageOut]
    predictions: list[PredictionOut] = Field(
        description="The one that gives the result, and then the others from the newest."
    )
    labels: list[LabellingOut] = Field(description="Newest first.")


class StudyPage(BaseModel):
    total: int
    studies: list[StudyOut]


class Activation(BaseModel):
    model_version: str
    log_odds: list[list[float]] = Field(
        description="Calibrated, by rows over the whole film. Their mean gives the probability."
    )
