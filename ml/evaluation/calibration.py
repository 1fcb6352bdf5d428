"""From the network's log-odds to a probability and a label, fitted on summed counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ml.evaluation.metrics import BIN_CENTRES, BIN_EDGES, Tally, sigmoid

TARGET_SENSITIVITY = 0.95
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

    @classmethod
    def fit(cls, tally: Tally) -> "Calibration":
        """The highest cut that finds `TARGET_SENSITIVITY` of the cases.

        With a class missing there is nothing to fit.
        """
        if not all(tally.cases):
            return cls()
        slope, intercept = _platt(tally)
        pneumonia = np.array(tally.pneumonia)
        found_from_edge = 1 - pneumonia.cumsum()[:-1] / pneumonia.sum()
        allowed = found_from_edge >= TARGET_SENSITIVITY - 1e-9
        allowed &= sigmoid(slope * BIN_EDGES + intercept) <= MAX_THRESHOLD
        return cls(slope, intercept, float(BIN_EDGES[allowed].max(initial=BIN_EDGES[0])))


def _platt(tally: Tally) -> tuple[float, float]:
    """Platt, 1999: a logistic fit whose softened targets keep it finite on separable scores.

    The classes get equal weight, because their mix in a labelled collection says how it was
    collected, and not how common pneumonia is.
    """
    normal_cases, pneumonia_cases = tally.cases
    normal = np.array(tally.normal) / normal_cases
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
