import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.federated import aggregation, bounds
from ml.federated.deltas import Delta
from ml.network import weights

MOVES = st.floats(-5, 5, width=32)
SITES = st.lists(st.tuples(st.integers(100, 10**5), st.floats(1e-3, 1e6)), min_size=1, max_size=9)


def test_the_worked_example():
    updates = [({"w": np.float32(0.4)}, 100), ({"w": np.float32(-0.2)}, 300)]

    assert aggregation.mean(updates)["w"] == pytest.approx(-0.05)


@given(st.lists(st.tuples(MOVES, st.integers(1, 10**5)), min_size=1))
def test_the_mean_is_weighted_by_examples(sites):
    result = aggregation.mean(({"w": np.float32(move)}, count) for move, count in sites)
    moves, counts = zip(*sites, strict=True)

    assert result["w"].item() == pytest.approx(np.average(moves, weights=counts), abs=1e-4)


@pytest.mark.parametrize("by_median", [False, True])
def test_nothing_to_aggregate_is_an_error(by_median, tmp_path):
    with pytest.raises(ValueError, match="no update"):
        aggregation.combine([], by_median, tmp_path)


@pytest.mark.parametrize("sites", [1, 2, 5, 6])
def test_the_median_read_in_parts_is_numpys(sites, tmp_path):
    draw = np.random.default_rng(sites).standard_normal
    deltas = [{"b": draw((3, 5), np.float32), "a": draw(4, np.float32)} for _ in range(sites)]
    result = aggregation.median(iter(deltas), tmp_path, values_at_once=17)

    for name in "ab":
        assert result[name] == pytest.approx(np.median([d[name] for d in deltas], axis=0))


@given(SITES, st.integers(10, 10**7), st.floats(0, 1e15))
def test_whatever_one_site_claims_its_weight_and_length_stay_near_the_others(sound, count, norm):
    examples, norms = zip(*sound, (count, norm), strict=True)
    *others, broken = shares = bounds.shares(examples, norms)

    assert sum(share.weight for share in shares) == pytest.approx(1)
    ratio = broken.weight / min(share.weight for share in others)
    assert broken.weight <= (4 if len(sound) == 1 else 2) * max(s.weight for s in others) * 1.001
    assert broken.scale * norm <= 3 * ratio**0.5 * max(length for _, length in sound) * 1.001


def test_a_larger_count_buys_no_longer_delta_and_a_tiny_site_holds_nobody_back():
    boasting = bounds.shares([300] * 4 + [10**6], [1] * 4 + [100])[-1]

    assert (boasting.weight, boasting.scale) == pytest.approx((1 / 3, 3 * 2**0.5 / 100))
    assert bounds.shares([300, 10**7], [1, 1]) == [bounds.Share(0.2, 1), bounds.Share(0.8, 1)]
    assert bounds.shares([60] * 4 + [10_000], [1] * 4 + [100])[-1].scale < 0.05
    assert bounds.shares([3000, 20], [1, 0.001])[0].scale == 1
    assert bounds.shares([3000, 3000], [1, 0])[0].scale == 1


def test_sites_of_unlike_size_that_learn_alike_are_left_alone():
    shares = bounds.shares([400, 900, 1600], [2.0, 3.0, 4.0])

    assert shares == [bounds.Share(pytest.approx(n / 2900), 1) for n in (400, 900, 1600)]


@given(st.lists(st.lists(MOVES, min_size=4, max_size=4), min_size=1), st.sampled_from([7, 63]))
def test_rounding_is_off_by_half_a_step_at_most_and_knows_its_norm(rows, levels):
    exact = {"w": np.float32(rows)}
    delta = Delta.rounded(exact, levels)
    values = delta.values()["w"]

    assert abs(delta.codes["w"]).max() <= levels
    assert (abs(values - exact["w"]) <= delta.scales["w"] * 0.5001 + 1e-35).all()
    assert delta.norm() == pytest.approx(np.linalg.norm(values.astype(float)), rel=1e-5, abs=1e-30)


def test_with_its_error_carried_rounding_does_not_add_up():
    move = np.random.default_rng(0).standard_normal((8, 500), np.float32)
    sent, error = 0, 0
    for _ in range(50):
        exact = {"w": move + error}
        delta = Delta.rounded(exact, 7)
        kept = weights.as_stored(weights.to_bytes_in_bf16(delta.error(exact)))
        sent, error = sent + delta.values()["w"], kept["w"]
    uncarried = 50 * Delta.rounded({"w": move}, 7).values()["w"]

    assert np.linalg.norm(sent - 50 * move) < np.linalg.norm(uncarried - 50 * move) / 30
