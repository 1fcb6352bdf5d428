"""How a set of answers compares with the labels."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from app.validation.cases import Case
from ml.evaluation import intervals, rates
from ml.evaluation.calibration import Calibration
from ml.evaluation.metrics import Metrics, Tally
from ml.evaluation.rates import Estimate
from ml.labels import Finding

ROC_POINTS = 100


@dataclass(frozen=True)
class Answered:
    case: Case
    calibration: Calibration

    @property
    def margin(self) -> float:
        """The network's log-odds above the cut."""
        return self.case.log_odds - self.calibration.cut

    @property
    def probability(self) -> float:
        return float(self.calibration.probability(self.case.log_odds))


class Performance(BaseModel):
    """Each estimate has its 95% interval, and is null where there are no such films."""

    films: dict[Finding, int]
    patients: int
    sensitivity: Estimate | None
    specificity: Estimate | None = Field(description="The share of normal films that are cleared.")
    other_findings_flagged: Estimate | None
    auc: Estimate | None = Field(description="Against normal films.")
    auc_against_all: Estimate | None
    prevalence: float | None = Field(description="That of the next four figures.")
    ppv: Estimate | None
    npv: Estimate | None
    calibration_error: float | None
    calibration_curve: list[tuple[float, float]] = Field(description="Probability, and outcome.")
    roc: list[tuple[float, float]] = Field(description="Normal films flagged, and sensitivity.")

    @classmethod
    def of(cls, answers: Sequence[Answered], prevalence: float | None) -> Self:
        """With no `prevalence`, it is the share among these films."""
        findings = np.array([each.case.film.finding for each in answers], str)
        who = np.array([each.case.film.patient for each in answers], str)
        margin = np.array([each.margin for each in answers])
        normal, sick, other = (findings == finding for finding in Finding)
        flagged, plain = margin >= 0, ~other
        found, cleared = (
            rates.rate(flagged[sick], who[sick]),
            rates.rate(~flagged[~sick], who[~sick]),
        )
        ppv = npv = error = None
        curve: list[tuple[float, float]] = []
        if found and cleared:
            prevalence = prevalence or float(sick.mean())
            ppv, npv = (
                _predictive(found, cleared, prevalence),
                _predictive(cleared, found, 1 - prevalence),
            )
            weight = np.where(sick, prevalence / sick.sum(), (1 - prevalence) / (~sick).sum())
            probability = np.array([each.probability for each in answers])
            error = intervals.calibration_error(probability, sick, weight)
            curve = _calibration_curve(probability, sick, weight)
        return cls(
            films={finding: int((findings == finding).sum()) for finding in Finding},
            patients=len(set(who)),
            sensitivity=found,
            specificity=rates.rate(~flagged[normal], who[normal]),
            other_findings_flagged=rates.rate(flagged[other], who[other]),
            auc=rates.auc(margin[plain], sick[plain], who[plain]),
            auc_against_all=rates.auc(margin, sick, who),
            prevalence=prevalence,
            ppv=ppv,
            npv=npv,
            calibration_error=error,
            calibration_curve=curve,
            roc=_roc(margin[normal], margin[sick]),
        )


def metrics_of(answers: Sequence[Answered]) -> Metrics:
    """In the form that versions keep, and that the criteria for serving take."""
    findings = [each.case.film.finding for each in answers]
    counted = Tally.by_finding([each.margin for each in answers], findings).metrics(cut=0)
    return replace(counted, loss=None)


def _predictive(right: Estimate, others_right: Estimate, share: float) -> Estimate | None:
    """How often an answer is true, from its rate in its own class and the other's (Bayes)."""

    def given(own: float, others: float) -> float:
        said = share * own + (1 - share) * (1 - others)
        return share * own / said if said else math.nan

    value, low, high = map(given, astuple(right), astuple(others_right))
    return None if math.isnan(value + low + high) else Estimate(value, low, high)


def _calibration_curve(
    probability: np.ndarray, sick: np.ndarray, weight: np.ndarray
) -> list[tuple[float, float]]:
    band = intervals.calibration_band(probability)
    total, said, true = (np.bincount(band, weight * each) for each in (1, probability, sick))
    return [(said[n] / total[n], true[n] / total[n]) for n in map(int, np.unique(band))]


def _roc(normal: np.ndarray, sick: np.ndarray) -> list[tuple[float, float]]:
    if not normal.size or not sick.size:
        return []
    cuts = np.quantile(np.append(normal, sick), np.linspace(1, 0, ROC_POINTS), method="nearest")
    points = (((normal >= cut).mean(), (sick >= cut).mean()) for cut in cuts)
    return list(dict.fromkeys([(0.0, 0.0), *points]))
