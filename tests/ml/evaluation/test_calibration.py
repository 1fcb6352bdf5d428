import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.evaluation.calibration import MAX_THRESHOLD, TARGET_SENSITIVITY, Calibration
from ml.evaluation.metrics import Tally

SCORES = st.lists(st.floats(-11, 20), min_size=1, max_size=60)


def test_the_fit_recovers_the_true_odds_whatever_the_class_mix():
    """Classes at 1 and 3 with unit variance have the log-odds 2x - 4."""
    truth = np.arange(200_000) % 4 > 0
    fitted = Calibration.fit(Tally.of(np.random.default_rng(0).normal(1 + 2 * truth), truth))

    assert (fitted.slope, fitted.intercept) == pytest.approx((2, -4), abs=0.06)
    assert fitted.cut == 1.25  # The last edge below 3 - 1.645.


@given(SCORES, SCORES)
def test_the_threshold_meets_the_sensitivity_and_calls_no_clear_case_normal(normal, pneumonia):
    tally = Tally.of(normal + pneumonia, [0] * len(normal) + [1] * len(pneumonia))
    fitted = Calibration.fit(tally)

    assert fitted.slope > 0
    assert 0 < fitted.threshold <= MAX_THRESHOLD or fitted.cut == -12
    assert tally.metrics(fitted.cut).recall >= TARGET_SENSITIVITY


def test_separable_scores_are_cut_in_the_gap_and_never_called_certain():
    fitted = Calibration.fit(Tally.of([-3] * 40 + [7] * 40, [0] * 40 + [1] * 40))

    assert 2 < fitted.cut < 6
    assert fitted.probability(7) == pytest.approx(41 / 42, abs=0.005)


def test_one_class_fits_nothing():
    assert Calibration.fit(Tally.of([1, 2], [1, 1])) == Calibration()
