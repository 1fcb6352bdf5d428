"""The hub's state machine, with the test playing the sites."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from sqlalchemy import update

from app.core.database import now
from app.hub.tables import Round
from app.protocol.messages import agrees_to
from app.site.tables import Consent
from ml.network import initial_weights, weights
from ml.network.tensors import as_tensors
from tests.support.nodes import problem_of
from tests.support.scripted_hub import ScriptedHub, states, tally


def test_a_round_averages_by_examples_pools_the_scores_and_serves(make_node, database_url):
    hub = ScriptedHub(make_node(database_url=database_url))
    north, south = hub.add_site("North"), hub.add_site("South")
    hub.start(seed=7)
    north.send_update(1, 0.1, examples=100).raise_for_status()
    assert hub.step()["state"] == "training"
    south.send_update(1, -0.1, examples=300).raise_for_status()
    assert hub.step()["state"] == "validating"
    assert not list(hub.node.home.glob("updates/*"))

    north.send_scores(1, tally(20, missed=2)).raise_for_status()
    assert hub.step()["state"] == "validating"
    south.send_scores(1, tally(20)).raise_for_status()
    report = hub.step()

    assert (report["state"], report["served"], report["run_ending"]) == (
        "closed",
        True,
        "completed",
    )
    assert report["validation"]["recall"] == 38 / 40
    served = north.check_in()["promoted"]
    assert served["id"] == report["version"]
    result = as_tensors(
        weights.from_bytes(north.http.get(f"/hub/weights/{served['weights']}").content)
    )
    expected = {name: tensor - 0.05 for name, tensor in initial_weights.from_scratch(7).items()}
    torch.testing.assert_close(result, expected)


def test_a_worse_aggregate_is_held_back_but_training_goes_on_from_it(hub):
    site = hub.add_site("North")
    hub.start(rounds=3)
    first = hub.play_round(site, tally())
    second = hub.play_round(site, tally(false_alarms=3), baseline=tally())

    assert not second["served"]
    assert "below the served version's" in second["outcome"]
    briefing, held = site.check_in(), hub.admin.get(f"/api/models/{second['version']}").json()
    assert briefing["promoted"]["id"] == held["parent"] == first["version"]
    assert briefing["order"]["weights"] == held["weights"]


def test_a_run_starts_from_the_served_version(serving_node):
    hub = ScriptedHub(serving_node)
    site = hub.add_site("North")
    hub.start(start="served")
    briefing = site.check_in()

    assert briefing["order"]["weights"] == briefing["promoted"]["weights"]
    assert briefing["order"]["recipe"]["input_size"] == briefing["promoted"]["input_size"]


def test_a_run_stops_when_the_loss_stops_falling(hub):
    site = hub.add_site("North")
    hub.start(rounds=9, patience=1)
    hub.play_round(site, tally(margin=4))
    assert hub.play_round(site, tally(margin=6), tally(margin=4))["run_ending"] is None
    assert hub.play_round(site, tally(margin=5), tally(margin=6))["run_ending"] == "converged"

    [run] = hub.admin.get("/api/runs").json()
    assert (run["rounds"], run["ending"]) == ([1, 2, 3], "converged")


def test_an_aggregate_that_nobody_validated_is_not_served(hub):
    site = hub.add_site("North", can_validate=False)
    hub.start()
    site.send_update(1)

    assert (hub.step()["state"], hub.step()["served"]) == ("closed", False)
    assert hub.admin.get("/readyz").status_code == 503


def test_the_fraction_chooses_among_able_sites_and_all_validate(hub):
    sites = {name: hub.add_site(name) for name in "ABCD"}
    hub.add_site("no data", can_train=False)
    chosen = states(hub.start(fraction=0.5))
    assert len(chosen) == 2
    for name, site in sites.items():
        assert site.send_update(1).status_code == (200 if name in chosen else 409)

    assert len(states(hub.step(), "validate")) == 5


def test_a_site_trains_only_once_it_agrees_and_the_first_round_waits_for_it(hub):
    eager, wary = hub.add_site("Eager"), hub.add_site("Wary", automatic=False)
    hub.start()
    eager.send_update(1)
    assert (hub.step()["state"], wary.check_in()["order"]) == ("training", None)

    opening = wary.http.post("/hub/runs", json={"epochs": 9}).json()
    assert opening == {"run_id": 1, "round_number": 1, "new": False}
    wary.check_in(joined_run=1)
    hub.step()
    assert wary.check_in()["order"]["recipe"]["epochs"] == 1


def test_the_wait_for_undecided_sites_ends(hub):
    eager, _ = hub.add_site("Eager"), hub.add_site("Wary", automatic=False)
    hub.start()
    eager.send_update(1)
    with hub.node.transaction() as session:
        session.execute(update(Round).values(joinable_until=now()))

    assert hub.step()["state"] == "validating"
    assert problem_of(hub.admin.post("/api/runs", json={})) == (409, "round_closing")


def test_cancelling_is_for_the_hub_and_the_starter(hub):
    starter, other = hub.add_site("Starter"), hub.add_site("Other")
    starter.http.post("/hub/runs", json={"start": "scratch"})
    hub.step()
    assert problem_of(other.http.post("/hub/runs/1/cancel")) == (403, "forbidden")
    assert starter.http.post("/hub/runs/1/cancel").status_code == 204

    assert states(hub.step()) == {"Starter": "cancelled", "Other": "cancelled"}
    assert other.check_in()["order"] is None
    assert problem_of(other.send_update(1)) == (409, "late")
    assert problem_of(hub.admin.post("/api/runs/1/cancel")) == (409, "run_ended")


def test_admins_starting_at_once_share_one_round(make_node, database_url):
    hub = ScriptedHub(make_node(database_url=database_url))
    hub.add_site("North")
    with ThreadPoolExecutor(6) as pool:
        starts = [
            pool.submit(hub.admin.post, "/api/runs", json={"start": "scratch"}) for _ in "123456"
        ]

    assert sorted(start.result().json()["new"] for start in starts) == [False] * 5 + [True]
    assert len(hub.rounds()) == 1


def test_scores_must_be_plausible_and_cover_the_served_version(serving_node):
    hub = ScriptedHub(serving_node)
    site = hub.add_site("North")
    hub.start(start="served")
    site.send_update(1)
    hub.step()

    for candidate, baseline in [
        (tally(), None),
        (tally(), tally(cases=5)),
        (replace(tally(), normal=[40]), tally()),
    ]:
        assert site.send_scores(1, candidate, baseline).status_code == 422
    assert hub.step()["state"] == "validating"


@pytest.mark.parametrize(
    "recipe", [{"rounds": 0}, {"fraction": 1.5}, {"epoch": 2}, {"input_size": 9}]
)
def test_a_bad_recipe_names_its_field(hub, recipe):
    response = hub.admin.post("/api/runs", json=recipe)

    assert problem_of(response) == (422, "invalid_request")
    assert response.json()["detail"].startswith(*recipe)


def test_a_revoked_sites_update_is_not_averaged(hub):
    sites = hub.add_site("North"), hub.add_site("Broken")
    hub.start()
    for site in sites:
        site.send_update(1).raise_for_status()
    hub.admin.delete("/api/sites/3").raise_for_status()

    assert [update["site"] for update in hub.step()["updates"]] == ["North"]


def test_an_admin_can_leave_and_rejoin_only_the_open_run(hub):
    hub.add_site("North")
    hub.start()
    consent = []
    for choice in ("leave", "join"):
        hub.admin.post(f"/api/runs/1/{choice}").raise_for_status()
        with hub.node.transaction() as session:
            consent.append(agrees_to(Consent.of(session), 1))
    hub.admin.post("/api/runs/1/cancel")

    assert consent == [False, True]
    assert problem_of(hub.admin.post("/api/runs/1/join")) == (409, "run_ended")


def test_a_failed_download_of_imagenet_weights_fails_the_round_and_says_so(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub.node.cache))
    hub.add_site("North")
    report = hub.start(start="imagenet")

    assert report["state"] == "failed"
    assert "could not be downloaded from huggingface.co" in report["outcome"]
