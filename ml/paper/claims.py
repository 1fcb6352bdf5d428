"""What the paper says, as differences that our runs can be asked for too.

The paper counts normal as the positive class, and the product counts pneumonia.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ml.evaluation.intervals import Figures
from ml.labels import Label
from ml.paper.architectures import BN, GN, RESNET
from ml.paper.design import ALONE, BATCH_SIZES, CENTRAL, FEDERATED, UNLIKE, Run

KERMANY, LIANG = "Kermany et al., 2018", "Liang and Zheng, 2020"
PUBLISHED = {
    KERMANY: {"accuracy": 0.928, "sensitivity": 0.932, "specificity": 0.901, "auc": 0.968},
    # They report a recall of 96.7% and an F1 of 92.7%: 377 of 390 found, and 46 of 234 flagged.
    LIANG: {"accuracy": 565 / 624, "sensitivity": 377 / 390, "specificity": 188 / 234},
    "ResNet-18 in MedMNIST+": {"accuracy": 0.911, "auc": 0.980},
    "Five-network ensemble, Chouhan et al., 2020": {"accuracy": 0.964, "auc": 0.993},
}
OFFICIAL_TEST_SPLIT = {Label.NORMAL: 234, Label.PNEUMONIA: 390}

Contestant = Run | str
Measure = Callable[[Contestant, str], np.ndarray]
"""A run's or a publication's accuracy, precision, recall or F1, in one of the conventions."""


def published_figures(reported: Mapping[str, float]) -> Figures:
    """With the predictive values that the rates imply on the official test split."""
    rates = {"sensitivity": np.nan, "specificity": np.nan, "auc": np.nan, **reported}
    normal, pneumonia = OFFICIAL_TEST_SPLIT.values()
    found, cleared = rates["sensitivity"] * pneumonia, rates["specificity"] * normal
    rates["precision"] = found / (found + normal - cleared)
    rates["negative_predictive_value"] = cleared / (cleared + pneumonia - found)
    return {name: np.array([rate]) for name, rate in rates.items()}


class NotRun(Exception):
    """A figure was asked of a run that has no result."""


def measuring(figures: Mapping[Contestant, Figures], positive: Label) -> Measure:
    names = {
        Label.PNEUMONIA: ("precision", "sensitivity"),
        Label.NORMAL: ("negative_predictive_value", "specificity"),
    }

    def measure(contestant: Contestant, metric: str) -> np.ndarray:
        if contestant not in figures:
            raise NotRun(contestant)
        own = figures[contestant]
        precision, recall = (own[name] for name in names[positive])
        with np.errstate(invalid="ignore"):
            f1 = 2 * precision * recall / (precision + recall)
        return (own | {"precision": precision, "recall": recall, "f1": f1})[metric]

    return measure


@dataclass(frozen=True)
class Claim:
    """It holds where `difference` is above zero."""

    text: str
    paper: str
    difference: Callable[[Measure], np.ndarray]


def _lead(first: Contestant, second: Contestant, metric: str) -> Callable[[Measure], np.ndarray]:
    return lambda measure: measure(first, metric) - measure(second, metric)


def _lead_over_best(rivals: list[Run] | list[str], metric: str) -> Callable[[Measure], np.ndarray]:
    return lambda measure: np.min([_lead(FEDERATED, r, metric)(measure) for r in rivals], axis=0)


def _spread(measure: Measure, network: str) -> np.ndarray:
    accuracies = [measure(Run(network, batch_size=size), "accuracy") for size in BATCH_SIZES]
    return np.asarray(np.ptp(accuracies, axis=0))


CLAIMS = [
    Claim(
        "Accuracy spreads more over batch sizes with BN than with GN",
        "+8.5 (11.5 against 3)",
        lambda measure: _spread(measure, BN) - _spread(measure, GN),
    ),
    Claim("At batch 32, GN leads BN in accuracy", "+1.1", _lead(Run(GN), Run(BN), "accuracy")),
    Claim("… in recall", "+5.8", _lead(Run(GN), Run(BN), "recall")),
    Claim("… in F1", "+1.8", _lead(Run(GN), Run(BN), "f1")),
    Claim(
        "The federation leads central SE-ResNet-BN in accuracy",
        "+1.2 or more",
        _lead(FEDERATED, Run(BN), "accuracy"),
    ),
    Claim(
        "The federation leads the best central network in accuracy",
        "+1.2",
        _lead_over_best(CENTRAL, "accuracy"),
    ),
    Claim(
        "SE-ResNet-BN leads ResNet in accuracy", "above 0", _lead(Run(BN), Run(RESNET), "accuracy")
    ),
    Claim(
        "The federation leads Kermany, and Liang and Zheng, in accuracy",
        "above 0",
        _lead_over_best([KERMANY, LIANG], "accuracy"),
    ),
    Claim("… in recall", "above 0", _lead_over_best([KERMANY, LIANG], "recall")),
    Claim("Its precision is above Liang and Zheng's", "+4.2", _lead(FEDERATED, LIANG, "precision")),
    Claim("Its precision is below Kermany's", "above 0", _lead(KERMANY, FEDERATED, "precision")),
    Claim(
        "The federation leads the best hospital alone in accuracy",
        "not measured",
        _lead_over_best(ALONE, "accuracy"),
    ),
    Claim(
        "The federation is as accurate as pooled data",
        "not measured",
        _lead(FEDERATED, Run(GN), "accuracy"),
    ),
    Claim(
        "Over unlike sites, GN leads BN in accuracy",
        "not measured",
        _lead(UNLIKE[1], UNLIKE[0], "accuracy"),
    ),
]
