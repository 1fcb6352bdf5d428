import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.federated import fedavg


@given(st.sets(st.integers(1, 999), min_size=1), st.integers(1, 100), st.integers())
def test_a_round_takes_max_of_cj_and_one(able, percent, seed):
    chosen = fedavg.choose_sites(able, percent / 100, seed)

    assert len(set(chosen)) == max(percent * len(able) // 100, 1)
    assert set(chosen) <= able
    assert fedavg.choose_sites(able, percent / 100, seed, chosen) == []


def test_every_site_gets_its_turn():
    assert {fedavg.choose_sites(range(5), 0.2, seed)[0] for seed in range(50)} == set(range(5))


@pytest.mark.parametrize(
    ("losses", "converged"),
    [
        ([0.5, 0.6], False),
        ([0.5, 0.6, 0.55], True),
        ([0.5, 0.6, 0.4], False),
        ([0.5, 0.4999, 0.4998], True),
        ([0.2, 0.9, 0.8, 0.7], True),
    ],
)
def test_convergence(losses, converged):
    assert fedavg.has_converged(losses, patience=2) == converged
