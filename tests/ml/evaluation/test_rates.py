import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from ml.evaluation import intervals, rates
from ml.evaluation.intervals import Case


def test_a_flawless_rate_still_has_an_interval():
    cases = [Case(str(n), n < 101, float(n < 101)) for n in range(130)]
    found = rates.rate([True] * 101, range(101))

    assert (found.low, found.high) == (pytest.approx(0.9634, abs=1e-4), 1)
    assert intervals.estimates(cases, 0.5)["sensitivity"] == found
    assert rates.auc(range(130), np.arange(130) >= 29, range(130)).low < 0.9


def test_copies_of_a_patients_film_add_no_certainty():
    hits, patients = np.arange(50) % 5 > 0, np.arange(50)

    once, thrice = rates.rate(hits, patients), rates.rate(hits.repeat(3), patients.repeat(3))
    assert vars(thrice) == pytest.approx(vars(once))


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans(), st.integers(0, 5)), min_size=2))
def test_the_auc_is_scikit_learns_and_lies_in_its_interval(films):
    scores, sick, patients = zip(*films, strict=True)
    if estimate := rates.auc(scores, sick, patients):
        assert estimate.value == pytest.approx(roc_auc_score(sick, scores))
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
        assert estimate.low < estimate.high


def test_the_aucs_interval_holds_the_truth_about_95_times_in_100():
    random, sick = np.random.default_rng(0), np.arange(100) % 2
    drawn = (rates.auc(random.normal(2 * sick), sick, range(100)) for _ in range(400))

    assert 0.92 < np.mean([each.low <= 0.9214 <= each.high for each in drawn]) < 0.99
