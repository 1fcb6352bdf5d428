"""The served version's figures on a labelled folder, as `pneumofed evaluate` gives them."""

from collections import Counter

from pydantic import BaseModel, Field

from app.models.serving import Rule
from app.validation import report
from app.validation.cases import Sample
from ml.evaluation import intervals
from ml.evaluation.intervals import Case
from ml.evaluation.metrics import Confusion
from ml.evaluation.rates import Estimate
from ml.labels import Finding


class Evaluation(BaseModel):
    model_version: str
    threshold: float = Field(description="The one that most of the images were held to.")
    scored: int
    patients: int
    refused: dict[str, int] = Field(description="By reason. These images count in no figure.")
    refused_by_label: dict[Finding, int]
    confusion: Confusion = Field(description="Other findings count as negatives.")
    metrics: dict[str, Estimate | None]


def summarise(rule: Rule, sample: Sample) -> Evaluation:
    answers, refusals = report.answer_all(rule, sample.cases)
    cases = [
        Case(
            each.case.film.patient,
            each.case.film.finding == Finding.PNEUMONIA,
            each.probability,
            each.calibration.threshold,
        )
        for each in answers
    ]
    thresholds = Counter(each.calibration.threshold for each in answers)
    threshold = thresholds.most_common(1)[0][0] if answers else rule.version.threshold
    return Evaluation(
        model_version=rule.version.id,
        threshold=threshold,
        scored=len(cases),
        patients=len({case.patient for case in cases}),
        refused=sample.left_out + Counter(reason for _, reason in refusals),
        refused_by_label=Counter(case.film.finding for case, _ in refusals),
        confusion=intervals.confusion(cases, threshold),
        metrics=intervals.estimates(cases, threshold) if cases else {},
    )
