"""What a version must show on validation patients, at the hub's gate and at each node.

Each check returns its objection as a sentence, or None.
"""

import math
from enum import StrEnum

from ml.evaluation.metrics import Metrics
from ml.scope.age_bands import AgeBand

MIN_CASES = 30
"""Of each class over all the hospitals, to fit an age band's threshold."""
MIN_SITE_CASES = 10
"""Of each class, for one hospital's or one age band's figures to say anything."""
MIN_TRAINING_IMAGES = 200
"""To replace a version. With fewer, a better score is likelier luck than learning."""
MIN_AUC = 0.9
MIN_SENSITIVITY = 0.85
MIN_SPECIFICITY = 0.8
CLEAR_STANDARD_ERRORS = 1.645
"""A loss at one hospital must also be past this, or it could be chance."""
INTOLERABLE_LOSS = 0.1
"""In sensitivity. So large a fall counts even where the cases are too few to rule out chance."""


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


NON_INFERIORITY_MARGINS = (
    (Metric.SENSITIVITY, 0.02),
    (Metric.AUC, 0.01),
    (Metric.SPECIFICITY, 0.05),
)
"""How far a new version may fall behind the one that it replaces."""


def target_sensitivity(band: AgeBand) -> float:
    """Adults have many other opacities, so a higher target would flag too many of their films."""
    return 0.95 if band in (AgeBand.INFANT, AgeBand.YOUNG_CHILD) else 0.9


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
            return f"Its {metric.text} of {metric.of(metrics):.3f} is below the minimum of {floor}."
    return None


def inferiority(candidate: Metrics, served: Metrics) -> str | None:
    for metric, margin in NON_INFERIORITY_MARGINS:
        if _loss(metric, candidate, served) > margin:
            return _fell(metric, candidate, served, f"more than {margin} below")
    return None


def clear_loss(candidate: Metrics, served: Metrics) -> str | None:
    """For one hospital, whose few cases make any figure swing a little from version to version."""
    if min(candidate.cases) < MIN_SITE_CASES:
        return None
    for metric, margin in NON_INFERIORITY_MARGINS:
        spread = math.sqrt(_variance(metric, candidate) + _variance(metric, served))
        tolerated = max(margin, CLEAR_STANDARD_ERRORS * spread)
        if metric is Metric.SENSITIVITY:
            tolerated = min(tolerated, INTOLERABLE_LOSS)
        if _loss(metric, candidate, served) > tolerated:
            return _fell(metric, candidate, served, "clearly below")
    return None


def _loss(metric: Metric, candidate: Metrics, served: Metrics) -> float:
    return round(metric.of(served) - metric.of(candidate), 9)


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


def _variance(metric: Metric, metrics: Metrics) -> float:
    if metric is Metric.AUC:
        return _auc_variance(metrics)
    rate, (normal, pneumonia) = metric.of(metrics), metrics.cases
    return rate * (1 - rate) / (pneumonia if metric is Metric.SENSITIVITY else normal)
