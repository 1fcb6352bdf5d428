"""What the hub does with an update that is broken, repeated, stale or out of proportion."""

import imagecodecs
import numpy as np
import pytest

from app.core.blobs import digest_of
from ml.evaluation.metrics import Tally
from ml.federated.deltas import Delta
from ml.network import initial_weights, weights
from tests.support.nodes import problem_of
from tests.support.scripted_hub import ScriptedHub, constant_delta, states, tally

HUGE = b'{"a": {"dtype": "I8", "shape": [0, 9223372036854775813], "data_offsets": [0, 0]}}'


def altered(**changes):
    tensors = weights.as_stored(imagecodecs.zstd_decode(constant_delta(0)))
    tensors = {name: each for name, each in (tensors | changes).items() if each is not None}
    return imagecodecs.zstd_encode(weights.to_bytes(tensors))


def movement(hub):
    """Of one weight, in round 1. The constant deltas move them all alike."""
    aggregate = weights.from_bytes(hub.node.weights.read(hub.stored_round(1).aggregate_weights))
    assert initial_weights.from_scratch(0)["fc.bias"][0] == 0
    return aggregate["fc.bias"][0].item()


def test_each_fault_is_refused_by_name_and_the_site_may_try_again(hub):
    site = hub.add_site("North")
    hub.start()
    faults = {
        "cut short": constant_delta(0)[:-10],
        "not zstd": b"plain text",
        "unpacks to more": imagecodecs.zstd_encode(bytes(200_000_000)),
        "not a safetensors file": imagecodecs.zstd_encode(b"\x80\x04a pickle"),
        "a safetensors file": imagecodecs.zstd_encode(len(HUGE).to_bytes(8, "little") + HUGE),
        "bn1.bias is missing": altered(**{"bn1.bias": None}),
        "extra is not part": altered(extra=np.zeros(1, np.float32)),
        "shape [3], not [2]": altered(**{"fc.bias": np.zeros(3, np.int8)}),
        "int64, not int8": altered(**{"fc.bias": np.array([0, 1])}),
        "fc.bias/scale holds NaN": altered(**{"fc.bias/scale": np.float32([[np.nan]])}),
        "an infinity": altered(**{"fc.bias/scale": np.float32([[-np.inf]])}),
        "too large for a weight": altered(**{"fc.bias/scale": np.float32([[1e38]])}),
    }
    for cause, content in faults.items():
        response = site.send_update(1, content=content)
        assert problem_of(response) == (422, "invalid_update"), cause
        assert cause in response.json()["detail"]
    assert problem_of(site.send_update(1, content=bytes(13_000_000))) == (413, "too_large")
    assert "examples" in site.send_update(1, examples=9).json()["detail"]
    assert "had at most 4,096" in site.send_update(1, examples=5000).json()["detail"]

    assert not list(hub.node.home.glob("updates/*"))
    assert site.send_update(1).json() == {"repeated": False}


def test_repeated_changed_and_stale_deliveries_change_nothing(hub):
    site = hub.add_site("North")
    hub.start()
    assert problem_of(site.send_update(1, base="0" * 64)) == (409, "stale")
    site.send_update(1, 0.5, examples=10)
    report = hub.step()

    assert site.send_update(1, 0.5, examples=10).json() == {"repeated": True}
    assert problem_of(site.send_update(1, 0.5, examples=99)) == (409, "already_delivered")
    assert problem_of(site.send_update(1, 0.25, examples=10)) == (409, "already_delivered")
    assert problem_of(site.send_scores(1, tally(), of="0" * 64)) == (409, "stale")
    assert hub.step() == report

    assert [site.send_scores(1, tally()).json()["repeated"] for _ in "12"] == [False, True]
    assert problem_of(site.send_scores(1, tally(41))) == (409, "already_delivered")


@pytest.mark.parametrize(
    ("settings", "recipe", "moved", "weight", "scale"),
    [
        ({}, {}, (0.01 + 0.01 + 0.03) / 3, 1 / 3, 0.03),
        ({}, {"strategy": "median"}, 0.01, 1 / 3, 0.03),
        ({"bound_updates": False}, {}, 1.02 / 3, 1 / 3, 1),
    ],
)
def test_a_delta_scaled_a_hundred_times(make_node, settings, recipe, moved, weight, scale):
    hub = ScriptedHub(make_node(**settings))
    sites = [hub.add_site(name) for name in "ABC"]
    hub.start(**recipe)
    for site, value in zip(sites, (0.01, 0.01, 1), strict=True):
        site.send_update(1, value).raise_for_status()
    broken = hub.step()["updates"][-1]

    assert movement(hub) == pytest.approx(moved)
    assert (broken["weight"], broken["scale"]) == pytest.approx((weight, scale))
    assert ("was cut to 3.0%" in hub.admin.get("/rounds/1").text) == (scale < 1)


def test_a_site_counts_for_at_most_twice_the_median_one(hub):
    sites = [hub.add_site(name) for name in "ABC"]
    hub.start()
    for site, value, examples in zip(sites, (0.01, 0.01, -0.02), (100, 100, 4000), strict=True):
        site.send_update(1, value, examples).raise_for_status()
    hub.step()

    assert movement(hub) == pytest.approx((0.01 + 0.01 - 2 * 0.02) / 4)


def test_the_step_turns_the_base_into_the_very_bytes_of_the_aggregate(hub):
    site = hub.add_site("North")
    hub.start(rounds=2)
    assert site.check_in()["order"]["last_accepted"] is None
    made = hub.play_round(site, tally())
    order = site.check_in()["order"]
    at = f"/hub/weights/{order['weights']}"
    base = site.http.get(f"/hub/weights/{site.http.get(f'{at}/origin').json()['base']}").content
    stepped = Delta.unpack(site.http.get(f"{at}/step").content).added_to(weights.from_bytes(base))

    assert made["served"]
    assert digest_of(weights.to_bytes(stepped)) == order["weights"]
    assert order["last_accepted"] == digest_of(constant_delta(0.5))


def test_a_site_with_swapped_labels_neither_blocks_the_version_nor_trains_on(hub):
    *sound, broken = [hub.add_site(name) for name in ("A", "B", "Broken")]
    swapped = Tally(tally().pneumonia, tally().normal, 300.0)
    hub.start(rounds=3)
    for number, at_broken in ((1, swapped), (2, tally())):
        for site in (*sound, broken):
            site.send_update(number)
        hub.step()
        for site in (*sound, broken):
            result = at_broken if site is broken else tally()
            site.send_scores(number, result, result if number > 1 else None).raise_for_status()
        hub.step()
    first, second, third = hub.rounds()

    assert first["served"]
    assert "labels look swapped" in first["by_site"][2]["shortfall"]
    assert (states(second)["Broken"], len(second["updates"])) == ("set_aside", 2)
    assert states(third)["Broken"] == "waiting"
