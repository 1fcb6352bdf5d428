import numpy as np
import pytest
from sklearn import metrics as reference

from ml.evaluation.intervals import Case, confusion, estimates
from ml.evaluation.metrics import Confusion

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random(400) < 0.6
PROBABILITY = RANDOM.beta(2 + 3 * TRUTH, 4 - 2 * TRUTH).round(2)
CASES = [Case(str(n), *pair) for n, pair in enumerate(zip(TRUTH, PROBABILITY, strict=True))]


def test_figures_agree_with_scikit_learn():
    figures, called = estimates(CASES, threshold=0.4), PROBABILITY >= 0.4

    assert figures["auc"].value == pytest.approx(reference.roc_auc_score(TRUTH, PROBABILITY))
    assert figures["accuracy"].value == pytest.approx(reference.accuracy_score(TRUTH, called))
    assert figures["sensitivity"].value == pytest.approx(reference.recall_score(TRUTH, called))
    assert figures["specificity"].value == pytest.approx(reference.recall_score(~TRUTH, ~called))
    assert figures["precision"].value == pytest.approx(reference.precision_score(TRUTH, called))
    assert figures["f1"].value == pytest.approx(reference.f1_score(TRUTH, called))


def test_the_interval_is_the_binomial_one_and_more_films_of_a_patient_do_not_narrow_it():
    once, repeated = (estimates(CASES * times, 0.5)["accuracy"] for times in (1, 4))
    margin = 1.96 * np.sqrt(once.value * (1 - once.value) / len(CASES))

    assert (once.high - once.low) / 2 == pytest.approx(margin, rel=0.1)
    assert repeated == once


def test_calibration_error_and_confusion_by_hand():
    cases = [
        Case("a", True, 0.9),
        Case("b", False, 0.9),
        Case("c", False, 0.1),
        Case("d", False, 0.1),
    ]

    assert estimates(cases, 0.5)["calibration_error"].value == pytest.approx(0.4 / 2 + 0.1 / 2)
    assert confusion(cases, 0.5) == Confusion(1, 1, 0, 2)


def test_one_class_leaves_figures_undefined():
    figures = estimates([Case("a", False, 0.1), Case("b", False, 0.7)], 0.5)

    assert (figures["auc"], figures["sensitivity"], figures["specificity"].value) == (
        None,
        None,
        0.5,
    )
