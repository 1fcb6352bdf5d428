"""A finished model's figures on labelled films, with intervals bootstrapped by patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.evaluation.metrics import Confusion

RESAMPLES = 2000
CALIBRATION_BINS = 10

Figures = dict[str, np.ndarray]
"""By name: the value on the cases as they are, then on each resample. NaN where undefined."""


@dataclass(frozen=True)
class Case:
    patient: str
    has_pneumonia: bool
    probability: float


@dataclass(frozen=True)
class Estimate:
    """A value, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, figure: np.ndarray) -> "Estimate | None":
        if np.isnan(figure[0]):
            return None
        return cls(float(figure[0]), *np.nanpercentile(figure[1:], [2.5, 97.5]).tolist())


def confusion(cases: Sequence[Case], threshold: float) -> Confusion:
    outcomes = [(case.has_pneumonia, case.probability >= threshold) for case in cases]
    order = (True, True), (False, True), (True, False), (False, False)
    return Confusion(*map(outcomes.count, order))


def estimates(cases: Sequence[Case], threshold: float) -> dict[str, Estimate | None]:
    """A figure that these cases leave undefined is None."""
    return {name: Estimate.of(figure) for name, figure in bootstrap(cases, threshold).items()}


def bootstrap(cases: Sequence[Case], threshold: float) -> Figures:
    """Patients are resampled whole, since one patient's films tend to be right or wrong together.

    The draws depend on the patients alone, so two models' figures subtract to a paired interval.
    """
    sick = np.array([case.has_pneumonia for case in cases])
    probability = np.array([case.probability for case in cases])
    names, patient = np.unique([case.patient for case in cases], return_inverse=True)
    random, everyone = np.random.default_rng(0), np.ones(len(names))
    draws = (random.multinomial(len(names), everyone / len(names)) for _ in range(RESAMPLES))
    with np.errstate(invalid="ignore"):
        rows = [_figures(sick, probability, threshold, n[patient]) for n in (everyone, *draws)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _figures(
    sick: np.ndarray, probability: np.ndarray, threshold: float, weight: np.ndarray
) -> dict[str, float]:
    flagged = probability >= threshold
    positives, negatives = weight[sick].sum(), weight[~sick].sum()
    found, cleared = weight[sick & flagged].sum(), weight[~sick & ~flagged].sum()
    _, rank = np.unique(probability, return_inverse=True)
    normal, pneumonia = (np.bincount(rank, weight * which) for which in (~sick, sick))
    band = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    miscalibration = np.abs(np.bincount(band, weight * (probability - sick))).sum()
    return {
        "accuracy": (found + cleared) / weight.sum(),
        "sensitivity": found / positives,
        "specificity": cleared / negatives,
        "precision": found / weight[flagged].sum(),
        "negative_predictive_value": cleared / weight[~flagged].sum(),
        "f1": 2 * found / (positives + weight[flagged].sum()),
        "auc": pneumonia @ (normal.cumsum() - normal / 2) / (positives * negatives),
        "calibration_error": miscalibration / weight.sum(),
    }
