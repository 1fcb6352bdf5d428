"""From the network's log-odds to a probability and a label, fitted on summed counts."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ml.evaluation.criteria import MIN_SPECIFICITY
from ml.evaluation.metrics import BIN_CENTRES, BIN_EDGES, Tally, logit, sigmoid
from ml.evaluation.rates import wilson

SENSITIVITY_SLACK = 0.03
_Z_90 = 1.28
"""A threshold must make it 90% sure that sensitivity is no more than the slack below its target."""
MAX_THRESHOLD = 0.9
"""Where the classes lie far apart, the target alone would give up clear cases for nothing."""


@dataclass(frozen=True)
class Calibration:
    slope: float = 1.0
    intercept: float = 0.0
    cut: float = 0.0
    """The log-odds from which the label is pneumonia. A bin's edge, so that counts are exact."""

    @property
    def threshold(self) -> float:
        return float(self.probability(self.cut))

    def log_odds(self, raw: ArrayLike) -> np.ndarray:
        return self.slope * np.asarray(raw, np.float64) + self.intercept

    def probability(self, raw: ArrayLike) -> np.ndarray:
        return sigmoid(self.log_odds(raw))

    def at_prevalence(self, prevalence: float) -> "Calibration":
        """From one that was fitted with the classes weighted equally. The labels do not change."""
        return replace(self, intercept=self.intercept + float(logit(prevalence)))

    @classmethod
    def fit(cls, tally: Tally, sensitivity: float, patients: int | None = None) -> "Calibration":
        """The highest cut that finds this share of the cases, allowing for the fit's own error.

        `patients` is how many those cases come from, if that is known. With a class missing there
        is nothing to fit.
        """
        if not all(tally.cases):
            return cls()
        slope, intercept = _platt(tally)
        pneumonia = np.array(tally.pneumonia)
        found = 1 - pneumonia.cumsum()[:-1] / pneumonia.sum()
        surely_found, _ = wilson(found, patients or pneumonia.sum(), _Z_90)
        is_sure = (surely_found >= sensitivity - SENSITIVITY_SLACK) | (found == 1)
        reaches = found >= sensitivity - 1e-9
        reaches &= sigmoid(slope * BIN_EDGES + intercept) <= MAX_THRESHOLD
        plain, sure = (
            cls(slope, intercept, float(BIN_EDGES[allowed].max(initial=BIN_EDGES[0])))
            for allowed in (reaches, reaches & is_sure)
        )
        # One mislabelled film would otherwise make that allowance flag most normal ones.
        return replace(plain, cut=min(plain.cut, sure.clearing(tally, MIN_SPECIFICITY).cut))

    def clearing(self, tally: Tally, specificity: float) -> "Calibration":
        """With the cut raised, if it must be, to clear this share of the normal films."""
        cleared = np.cumsum(tally.normal)[:-1] >= specificity * sum(tally.normal)
        return replace(self, cut=max(self.cut, float(BIN_EDGES[cleared.argmax()])))


def patients_needed(sensitivity: float) -> int:
    """With fewer pneumonia patients, even finding them all would not be sure enough.

    >>> patients_needed(0.95), patients_needed(0.99)
    (19, 40)
    """
    least = sensitivity - SENSITIVITY_SLACK
    return math.ceil(_Z_90**2 * least / (1 - least))


def _platt(tally: Tally) -> tuple[float, float]:
    """Platt, 1999: a logistic fit whose softened targets keep it finite on separable scores.

    The classes get equal weight, because their mix in a labelled collection says how it was
    collected, and not how common pneumonia is.
    """
    negatives = np.add(tally.normal, tally.other)
    normal_cases, pneumonia_cases = negatives.sum(), sum(tally.pneumonia)
    normal = negatives / normal_cases
    pneumonia = np.array(tally.pneumonia) / pneumonia_cases
    weight = normal + pneumonia
    target = normal / (normal_cases + 2) + pneumonia * (1 - 1 / (pneumonia_cases + 2))
    inputs = np.stack([BIN_CENTRES, np.ones_like(BIN_CENTRES)], axis=1)
    line = np.zeros(2)
    for _ in range(50):  # Newton's method, which has converged long before.
        predicted = sigmoid(inputs @ line)
        curvature = inputs.T * (weight * predicted * (1 - predicted)) @ inputs + 1e-6 * np.eye(2)
        line += np.linalg.solve(curvature, inputs.T @ (target - weight * predicted))
    # A network that ranks films the wrong way round must not be turned into a good one.
    return (float(line[0]), float(line[1])) if line[0] > 1e-3 else (1.0, 0.0)
