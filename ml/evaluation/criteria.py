"""What a version must show on validation patients, at the hub's gate and at each node.

Each check returns its objection as a sentence, or None.
"""

import math
from enum import StrEnum

from ml.evaluation.metrics import Metrics

MIN_SITE_CASES = 10
"""Of each class, for one hospital's figures to say anything."""
MIN_AUC = 0.9
MIN_SENSITIVITY = 0.85
MIN_SPECIFICITY = 0.8
THRESHOLD_NOISE = 0.01
"""In balanced accuracy. Fitting each version's threshold afresh moves a few labels by itself."""
CLEAR_LOSS = 0.02
CLEAR_STANDARD_ERRORS = 1.645
"""A loss at one hospital is clear if it is past both: too large to ignore, and to be chance."""


class Metric(StrEnum):
    AUC = "auc"
    BALANCED_ACCURACY = "balanced_accuracy"
    SENSITIVITY = "sensitivity"
    SPECIFICITY = "specificity"

    @property
    def text(self) -> str:
        return "AUC" if self is Metric.AUC else self.replace("_", " ")

    def of(self, metrics: Metrics) -> float:
        found, cleared = metrics.recall or 0, metrics.specificity or 0
        return {
            Metric.AUC: metrics.auc or 0,
            Metric.BALANCED_ACCURACY: (found + cleared) / 2,
            Metric.SENSITIVITY: found,
            Metric.SPECIFICITY: cleared,
        }[self]


def too_few(purpose: str, cases: tuple[int, int], needed: int) -> str | None:
    if min(cases) >= needed:
        return None
    had = "{} normal and {} pneumonia".format(*cases)
    return f"{purpose} needs {needed} cases of each class, and had {had}."


def below_floor(metrics: Metrics) -> str | None:
    for metric, floor in (
        (Metric.AUC, MIN_AUC),
        (Metric.SENSITIVITY, MIN_SENSITIVITY),
        (Metric.SPECIFICITY, MIN_SPECIFICITY),
    ):
        if metric.of(metrics) < floor:
            return f"Its {metric.text} of {metric.of(metrics):.3f} is below the floor of {floor}."
    return None


def any_loss(candidate: Metrics, served: Metrics) -> str | None:
    """Both figures count: a version can rank films better, and still give more wrong labels."""
    for metric, slack in ((Metric.AUC, 0), (Metric.BALANCED_ACCURACY, THRESHOLD_NOISE)):
        if metric.of(candidate) < metric.of(served) - slack:
            return _fell(metric, candidate, served, "below")
    return None


def clear_loss(candidate: Metrics, served: Metrics) -> str | None:
    """For one hospital, whose few cases make any figure swing a little from version to version."""
    if min(candidate.cases) < MIN_SITE_CASES:
        return None
    for metric, variance in (
        (Metric.AUC, _auc_variance),
        (Metric.BALANCED_ACCURACY, _balanced_accuracy_variance),
    ):
        chance = CLEAR_STANDARD_ERRORS * math.sqrt(variance(candidate) + variance(served))
        if metric.of(served) - metric.of(candidate) > max(CLEAR_LOSS, chance):
            return _fell(metric, candidate, served, "clearly below")
    return None


def _fell(metric: Metric, candidate: Metrics, served: Metrics, how: str) -> str:
    new, old = metric.of(candidate), metric.of(served)
    return f"Its {metric.text} of {new:.4f} is {how} the served version's {old:.4f}."


def _auc_variance(metrics: Metrics) -> float:
    """Hanley and McNeil, 1982."""
    auc, (normal, pneumonia) = Metric.AUC.of(metrics), metrics.cases
    spread = auc * (1 - auc)
    spread += (pneumonia - 1) * (auc / (2 - auc) - auc**2)
    spread += (normal - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return max(spread, 0) / (normal * pneumonia)


def _balanced_accuracy_variance(metrics: Metrics) -> float:
    rates = Metric.SPECIFICITY.of(metrics), Metric.SENSITIVITY.of(metrics)
    return sum(rate * (1 - rate) / n for rate, n in zip(rates, metrics.cases, strict=True)) / 4
