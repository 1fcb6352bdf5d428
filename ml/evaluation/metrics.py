"""How well a model tells the classes apart, from counts that sites can add up."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

BIN_EDGES = np.arange(-48, 49) / 4
"""Log-odds of pneumonia from -12 to 12, where the ends take in whatever lies beyond."""
BINS = len(BIN_EDGES) + 1
BIN_CENTRES = np.append(BIN_EDGES - 1 / 8, BIN_EDGES[-1] + 1 / 8)


@dataclass(frozen=True)
class Confusion:
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int


@dataclass(frozen=True)
class Metrics:
    """Pneumonia is the positive class. A ratio with nothing to count is None."""

    normal_cases: int
    pneumonia_cases: int
    accuracy: float | None
    precision: float | None
    recall: float | None
    specificity: float | None
    f1: float | None
    auc: float | None
    loss: float | None
    confusion: Confusion

    @property
    def cases(self) -> tuple[int, int]:
        return self.normal_cases, self.pneumonia_cases


@dataclass(frozen=True)
class Tally:
    """A model's results on some patients, with no row for any one of them."""

    normal: list[int]
    """How many normal images scored in each bin."""
    pneumonia: list[int]
    loss_sum: float

    @classmethod
    def of(cls, log_odds: ArrayLike, targets: ArrayLike) -> "Tally":
        scores, sick = np.asarray(log_odds, np.float64), np.asarray(targets, bool)
        bins = np.digitize(scores, BIN_EDGES)
        return cls(
            normal=np.bincount(bins[~sick], minlength=BINS).tolist(),
            pneumonia=np.bincount(bins[sick], minlength=BINS).tolist(),
            loss_sum=float(np.logaddexp(0, np.where(sick, -scores, scores)).sum()),
        )

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        parts = [cls.of([], []), *tallies]
        return cls(
            normal=np.sum([part.normal for part in parts], axis=0).tolist(),
            pneumonia=np.sum([part.pneumonia for part in parts], axis=0).tolist(),
            loss_sum=sum(part.loss_sum for part in parts),
        )

    @property
    def cases(self) -> tuple[int, int]:
        return sum(self.normal), sum(self.pneumonia)

    def metrics(self, cut: float) -> Metrics:
        """With the label pneumonia from log-odds `cut` up, which must be one of `BIN_EDGES`."""
        first_flagged = int(np.digitize(cut, BIN_EDGES))
        normal, pneumonia = self.cases
        false_alarms, missed = sum(self.normal[first_flagged:]), sum(self.pneumonia[:first_flagged])
        found, cleared = pneumonia - missed, normal - false_alarms
        return Metrics(
            normal_cases=normal,
            pneumonia_cases=pneumonia,
            accuracy=_ratio(found + cleared, normal + pneumonia),
            precision=_ratio(found, found + false_alarms),
            recall=_ratio(found, pneumonia),
            specificity=_ratio(cleared, normal),
            f1=_ratio(2 * found, 2 * found + false_alarms + missed),
            auc=_ratio(self._pairs_in_order(), normal * pneumonia),
            loss=_ratio(self.loss_sum, normal + pneumonia),
            confusion=Confusion(found, false_alarms, missed, cleared),
        )

    def _pairs_in_order(self) -> float:
        """Mann-Whitney's U: (normal, pneumonia) pairs ranked rightly; a shared bin counts half."""
        normal = np.array(self.normal)
        return float(np.dot(self.pneumonia, normal.cumsum() - normal / 2))


def sigmoid(log_odds: ArrayLike) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -np.asarray(log_odds, np.float64))))


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
