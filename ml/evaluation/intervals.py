"""A finished model's figures on labelled films, with intervals bootstrapped by patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.evaluation.metrics import Confusion
from ml.evaluation.rates import Estimate, wilson

RESAMPLES = 2000
CALIBRATION_BINS = 10

Figures = dict[str, np.ndarray]
"""By name: the value on the cases as they are, then on each resample. NaN where undefined."""


@dataclass(frozen=True)
class Case:
    patient: str
    has_pneumonia: bool
    probability: float
    threshold: float | None = None
    """Its group's, where the groups have their own."""

    def is_flagged(self, usual_threshold: float) -> bool:
        return self.probability >= (usual_threshold if self.threshold is None else self.threshold)


def percentile_interval(figure: np.ndarray) -> Estimate | None:
    if np.isnan(figure[0]):
        return None
    return Estimate(float(figure[0]), *np.nanpercentile(figure[1:], [2.5, 97.5]).tolist())


def confusion(cases: Sequence[Case], threshold: float) -> Confusion:
    outcomes = [(case.has_pneumonia, case.is_flagged(threshold)) for case in cases]
    order = (True, True), (False, True), (True, False), (False, False)
    return Confusion(*map(outcomes.count, order))


def estimates(cases: Sequence[Case], threshold: float) -> dict[str, Estimate | None]:
    """A figure that these cases leave undefined is None."""
    sick = {case.patient for case in cases if case.has_pneumonia}
    well = {case.patient for case in cases if not case.has_pneumonia}
    flagged = {case.patient for case in cases if case.is_flagged(threshold)}
    cleared = {case.patient for case in cases if not case.is_flagged(threshold)}
    rests_on = {
        "accuracy": sick | well,
        "sensitivity": sick,
        "specificity": well,
        "precision": flagged,
        "negative_predictive_value": cleared,
        "f1": sick | flagged,
        "auc": min(sick, well, key=len),
    }
    found = {name: percentile_interval(each) for name, each in bootstrap(cases, threshold).items()}
    for name, patients in rests_on.items():
        # No resample of 101 right answers holds a wrong one, so the bootstrap shows no doubt.
        if (estimate := found[name]) and estimate.value in (0, 1):
            found[name] = Estimate(
                estimate.value, *map(float, wilson(estimate.value, len(patients)))
            )
    return found


def bootstrap(cases: Sequence[Case], threshold: float) -> Figures:
    """Patients are resampled whole, since one patient's films tend to be right or wrong together.

    The draws depend on the patients alone, so two models' figures subtract to a paired interval.
    """
    sick = np.array([case.has_pneumonia for case in cases])
    probability = np.array([case.probability for case in cases])
    flagged = np.array([case.is_flagged(threshold) for case in cases])
    names, patient = np.unique([case.patient for case in cases], return_inverse=True)
    random, everyone = np.random.default_rng(0), np.ones(len(names))
    draws = (random.multinomial(len(names), everyone / len(names)) for _ in range(RESAMPLES))
    with np.errstate(invalid="ignore"):
        rows = [_figures(sick, probability, flagged, n[patient]) for n in (everyone, *draws)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _figures(
    sick: np.ndarray, probability: np.ndarray, flagged: np.ndarray, weight: np.ndarray
) -> dict[str, float]:
    positives, negatives = weight[sick].sum(), weight[~sick].sum()
    found, cleared = weight[sick & flagged].sum(), weight[~sick & ~flagged].sum()
    _, rank = np.unique(probability, return_inverse=True)
    normal, pneumonia = (np.bincount(rank, weight * which) for which in (~sick, sick))
    return {
        "accuracy": (found + cleared) / weight.sum(),
        "sensitivity": found / positives,
        "specificity": cleared / negatives,
        "precision": found / weight[flagged].sum(),
        "negative_predictive_value": cleared / weight[~flagged].sum(),
        "f1": 2 * found / (positives + weight[flagged].sum()),
        "auc": pneumonia @ (normal.cumsum() - normal / 2) / (positives * negatives),
        "calibration_error": calibration_error(probability, sick, weight),
    }


def calibration_band(probability: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1), int)


def calibration_error(probability: np.ndarray, sick: np.ndarray, weight: np.ndarray) -> float:
    """The mean gap between probability and outcome, by tenths of probability."""
    gaps = np.bincount(calibration_band(probability), weight * (probability - sick))
    return float(np.abs(gaps).sum() / weight.sum())
