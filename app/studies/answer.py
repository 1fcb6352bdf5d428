"""What the sender of a film is told."""

from typing import Self

from pydantic import BaseModel, Field

from app.core.errors import Conflict, InvalidInput
from app.studies.intake import Receipt
from app.studies.shadow import HIDDEN
from ml.labels import Label
from ml.refusals import OutOfScope
from ml.scope.age_bands import AgeBand


class Answer(BaseModel):
    id: str = Field(description="The study's id.", examples=["0c9f6a52d1b74e0f8a3c5b7e9d2f4a61"])
    label: Label = Field(
        description="`normal` means no pneumonia was detected; other findings are not assessed.",
        examples=["pneumonia"],
    )
    probability: float = Field(
        description="Of pneumonia, at the prevalence of this hospital's operating point, "
        "or else if half of all films had it.",
        examples=[0.973],
    )
    threshold: float = Field(description="The label is `pneumonia` from here up.", examples=[0.81])
    score: float = Field(
        description="Log-odds above the threshold. Rank films by it.", examples=[2.1]
    )
    age_band: AgeBand = Field(description="The group whose threshold was used.")
    model_version: str = Field(examples=["3fa85f64b2c1"])
    accession_number: str | None = Field(examples=["A2611-0042"])
    study_instance_uid: str | None = Field(examples=["2.25.1187236412"])

    @classmethod
    def of(cls, receipt: Receipt) -> Self:
        """Raises for a film that was kept but not scored, so that nobody reads it as normal."""
        study, prediction = receipt.study, receipt.prediction
        assert prediction, "An imported file has no answer."
        told = receipt.as_sent or study
        examination = {
            "id": study.id,
            "accession_number": told.accession_number,
            "study_instance_uid": told.study_instance_uid,
        }
        if prediction.detail:
            refusal = {"reason": prediction.reason, **examination}
            raise InvalidInput(OutOfScope.code, prediction.detail, None, **refusal)
        if prediction.hidden:
            raise Conflict("result_hidden", HIDDEN, None, **examination)
        return cls(
            score=prediction.score,
            age_band=prediction.age_band,
            label=prediction.label,
            probability=prediction.probability,
            threshold=prediction.threshold,
            model_version=prediction.model_version,
            **examination,
        )
