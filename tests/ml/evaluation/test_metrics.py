from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as reference

from ml.evaluation.metrics import Tally

# At most one distinct score in a bin, so that the binned AUC has to be exact.
CASE = st.tuples(st.integers(-40, 40).map(lambda step: step / 4), st.booleans())
CASES = st.lists(CASE, min_size=2).filter(lambda cases: len({sick for _, sick in cases}) == 2)


@given(CASES, st.sampled_from([-12, -1.25, 0, 3]))
def test_metrics_agree_with_scikit_learn(cases, cut):
    scores, truth = map(np.array, zip(*cases, strict=True))
    called = scores >= cut
    ours = Tally.of(scores, truth).metrics(cut)

    cleared, false_alarms, missed, found = reference.confusion_matrix(truth, called).ravel()
    assert astuple(ours.confusion) == (found, false_alarms, missed, cleared)
    assert ours.accuracy == pytest.approx(reference.accuracy_score(truth, called))
    assert ours.recall == pytest.approx(reference.recall_score(truth, called))
    assert ours.specificity == pytest.approx(reference.recall_score(~truth, ~called))
    assert ours.f1 == pytest.approx(reference.f1_score(truth, called))
    assert ours.auc == pytest.approx(reference.roc_auc_score(truth, scores))
    assert ours.loss == pytest.approx(reference.log_loss(truth, expit(scores)))
    if called.any():
        assert ours.precision == pytest.approx(reference.precision_score(truth, called))


@given(CASES, st.integers(0, 10))
def test_the_sum_of_sites_tallies_is_the_pooled_tally(cases, cut):
    def tally(part):
        return Tally.of([score for score, _ in part], [sick for _, sick in part])

    summed, pooled = Tally.total([tally(cases[:cut]), tally(cases[cut:])]), tally(cases)
    assert replace(summed, loss_sum=0) == replace(pooled, loss_sum=0)
    assert summed.loss_sum == pytest.approx(pooled.loss_sum)


def test_binning_costs_the_auc_less_than_a_thousandth():
    truth = np.arange(1000) % 2
    scores = np.random.default_rng(0).normal(6 * truth - 3, 2)

    auc = Tally.of(scores, truth).metrics(cut=0).auc
    assert auc == pytest.approx(reference.roc_auc_score(truth, scores), abs=1e-3)


def test_a_ratio_with_nothing_to_count_is_none():
    metrics = Tally.of([-1, -2], [0, 0]).metrics(cut=0)

    assert (metrics.recall, metrics.precision, metrics.f1, metrics.auc) == (None,) * 4
    assert metrics.specificity == 1
