from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.evaluation.calibration import MAX_THRESHOLD, Calibration
from ml.evaluation.metrics import Tally

SCORES = st.lists(st.floats(-11, 20), min_size=1, max_size=60)


def test_the_fit_recovers_the_true_odds_whatever_the_class_mix():
    """Classes at 1 and 3 with unit variance have the log-odds 2x - 4."""
    truth = np.arange(200_000) % 4 > 0
    fitted = Calibration.fit(Tally.of(np.random.default_rng(0).normal(1 + 2 * truth), truth), 0.95)

    assert (fitted.slope, fitted.intercept) == pytest.approx((2, -4), abs=0.06)
    assert fitted.cut == 1.25  # The last edge below 3 - 1.645.


@given(SCORES, SCORES)
def test_the_threshold_meets_the_sensitivity_and_calls_no_clear_case_normal(normal, pneumonia):
    tally = Tally.of(normal + pneumonia, [0] * len(normal) + [1] * len(pneumonia))
    fitted = Calibration.fit(tally, 0.95)

    assert fitted.slope > 0
    assert 0 < fitted.threshold <= MAX_THRESHOLD or fitted.cut == -12
    assert tally.metrics(fitted.cut).recall >= 0.95


def test_separable_scores_are_cut_in_the_gap_and_never_called_certain():
    fitted = Calibration.fit(Tally.of([-3] * 40 + [7] * 40, [0] * 40 + [1] * 40), 0.95)

    assert 2 < fitted.cut < 6
    assert fitted.probability(7) == pytest.approx(41 / 42, abs=0.005)


def test_one_class_fits_nothing():
    assert Calibration.fit(Tally.of([1, 2], [1, 1]), 0.95) == Calibration()


@pytest.mark.parametrize("cases", [20, 50, 200])
def test_few_fits_fall_more_than_three_points_short_of_their_target(cases):
    random, sick = np.random.default_rng(0), np.arange(2 * cases) % 2
    cuts = [Calibration.fit(Tally.of(random.normal(3 * sick), sick), 0.95).cut for _ in range(200)]

    assert np.mean(np.array(cuts) > NormalDist(3).inv_cdf(0.08)) < 0.15
    assert np.median(cuts) > NormalDist(3).inv_cdf(0.01)


def test_a_prevalence_moves_the_probabilities_and_no_label():
    even = Calibration(2, -4, cut=1.25)
    rare = even.at_prevalence(0.1)

    assert (rare.cut, rare.probability(2)) == (even.cut, pytest.approx(0.1))


def test_mislabelled_films_cannot_pull_a_cut_below_the_normal_ones():
    tally = Tally.of([-4] * 40 + [-6] * 2 + [4] * 38, [0] * 40 + [1] * 40)
    assert tally.metrics(Calibration.fit(tally, 0.95).cut).specificity == 1

    fitted = Calibration.fit(tally, 0.99)
    raised = fitted.clearing(tally, 0.8)

    assert tally.metrics(fitted.cut).specificity == 0
    assert (tally.metrics(raised.cut).specificity, tally.metrics(raised.cut).recall) == (1, 0.95)
    assert raised.clearing(tally, 0.5) == raised
