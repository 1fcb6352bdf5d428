"""Rates and the AUC with 95% intervals, where one patient may have several films."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """A value, and its 95% interval."""

    value: float
    low: float
    high: float


def wilson(rate: ArrayLike, cases: float, z: float = Z_95) -> tuple[np.ndarray, np.ndarray]:
    """Wilson, 1927. Unlike the usual interval, it does not shrink to nothing at 0 or 100%.

    >>> [round(float(end), 3) for end in wilson(1, 101)]
    [0.963, 1.0]
    """
    rate, spread = np.asarray(rate, np.float64), z**2 / cases
    middle = (rate + spread / 2) / (1 + spread)
    reach = np.sqrt(np.maximum(spread * rate * (1 - rate), 0) + spread**2 / 4) / (1 + spread)
    return np.clip(middle - reach, 0, rate), np.clip(middle + reach, rate, 1)


def rate(hits: ArrayLike, patients: ArrayLike) -> Estimate | None:
    """The share of films that are hits. None if there are no films."""
    hit = np.asarray(hits, np.float64)
    if not hit.size:
        return None
    variance = _clustered_variance(hit, patients)
    return _estimate(float(hit.mean()), variance, hit.size, len(np.unique(patients)))


def auc(scores: ArrayLike, sick: ArrayLike, patients: ArrayLike) -> Estimate | None:
    """With DeLong's variance (1988). None unless both classes have films."""
    score, is_sick, who = np.asarray(scores), np.asarray(sick, bool), np.asarray(patients)
    if is_sick.all() or not is_sick.any():
        return None
    above = _share_below(score[is_sick], score[~is_sick])
    below = 1 - _share_below(score[~is_sick], score[is_sick])
    variance = _clustered_variance(above, who[is_sick]) + _clustered_variance(below, who[~is_sick])
    fewest = min(len(np.unique(who[is_sick])), len(np.unique(who[~is_sick])))
    return _estimate(float(above.mean()), variance, score.size, fewest)


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each score. A tie counts half."""
    ordered = np.sort(others)
    ranks = ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")
    return np.asarray(ranks / (2 * ordered.size))


def _clustered_variance(values: np.ndarray, patients: ArrayLike) -> float:
    """Of their mean, since one patient's films tend to be right or wrong together."""
    _, patient = np.unique(patients, return_inverse=True)
    return float(np.square(np.bincount(patient, values - values.mean())).sum() / values.size**2)


def _estimate(value: float, variance: float, films: int, patients: int) -> Estimate:
    """By the number of independent films that would vary as much (Korn and Graubard, 1998)."""
    effective = min(value * (1 - value) / variance, films) if variance > 1e-15 else patients
    return Estimate(value, *map(float, wilson(value, effective)))
