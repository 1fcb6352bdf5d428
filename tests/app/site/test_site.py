"""A real site's jobs in this process, with a real hub behind a test client."""

import json
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from sqlalchemy import delete, select

from app.core.blobs import digest_of
from app.core.errors import Problem
from app.hub.tables import Assignment, HubState, Round, new_timeline
from app.jobs import leases, running
from app.jobs.tables import JobKind, Slot
from app.operations import membership
from app.protocol.orders import TrainingOrder
from app.protocol.recipe import RecipeRequest
from app.site import downloads, participation, tasks
from app.site.check_in import check_in
from app.site.client import Connections
from app.site.participation import Participation
from app.site.workspace import Workspace
from app.studies.tables import Image
from ml.federated.deltas import Delta
from tests.support import films
from tests.support.nodes import answer_hub_calls, client_of, import_folder, problem_of
from tests.support.scripted_hub import constant_delta, constant_weights, states, work_off

SMALL = {"input_size": 64, "batch_size": 5}


@pytest.fixture
def wire():
    """The site's requests to its hub."""
    return []


@pytest.fixture
def site(hub, wire, make_node, tmp_path):
    node = make_node("site", poll_seconds=0.01)
    hub.connect(node, wire)
    import_folder(node, films.write_hospital(tmp_path / "films", 10, 0, films_each=1))
    membership.join(node, hub.invite("North").encode(), "a test", allow_unmasked=True)
    choose(node, automatic=True)
    return node


def choose(node, **choice):
    with node.transaction() as session:
        participation.choose(session, node, Participation(**choice))
    check_in(node)


def job_of(node):
    with node.transaction() as session:
        return leases.current(session, Slot.SITE)


def test_interrupted_training_resumes_with_the_images_that_it_began_with(hub, site, tmp_path):
    hub.start(epochs=3, **SMALL)
    check_in(site)
    order, shares = job_of(site).order, []

    def until_the_last_epoch(share):
        if share > 0.7:
            raise running.Interrupted

    with pytest.raises(running.Interrupted):
        tasks.train(site, order, until_the_last_epoch)
    import_folder(site, films.write_hospital(tmp_path / "more", 2, 0, first=500))
    tasks.train(site, order, shares.append)

    assert [share for share in shares if 0 < share < 1] == pytest.approx([4 / 6, 5 / 6])
    assert hub.step()["updates"][0]["examples"] == 10


def test_damaged_films_do_not_fail_a_round(hub, site, tmp_path):
    import_folder(site, films.write_hospital(tmp_path / "more", 2, 11, films_each=1, first=500))
    with site.transaction() as session:
        for split in ("training", "validation"):
            digest = session.scalar(select(Image.digest).filter_by(split=split))
            site.images.path(digest).write_bytes(b"damaged")
    hub.start(rounds=1, **SMALL)
    for _ in range(6):
        check_in(site)
        work_off(site)
        hub.step()

    [report] = hub.admin.get("/api/rounds").json()
    assert [each["examples"] for each in report["updates"]] == [11]
    assert (
        sum(each["in_use"] for each in client_of(site, "admin").get("/api/data").json().values())
        == 32
    )


def test_a_retry_sends_the_same_bytes_without_training_again(hub, site, wire):
    hub.start(**SMALL)
    check_in(site)
    tasks.train(site, job_of(site).order, lambda _: None)
    shares = []
    tasks.train(site, job_of(site).order, shares.append)

    first, again = (request.content for request in wire if request.url.path.endswith("/update"))
    assert (first, shares) == (again, [1])
    assert len(first) < 45_600_000 / 8


def test_only_an_accepted_updates_rounding_error_is_carried(node):
    def send(position, last_accepted):
        recipe = RecipeRequest(start="scratch", rounds=9).resolve(None)
        order = {"round_number": position, "run_id": 1, "position": position, "seed": 0}
        order = TrainingOrder(**order, recipe=recipe, weights="0" * 64, last_accepted=last_accepted)
        workspace = Workspace(node, order, 16, [])
        workspace.clear_others()
        delta = constant_weights(0.0) | {"fc.bias": np.float32([0.7, 0.03])}
        workspace.finish(delta, 10, 0.5)
        content = workspace.readable()
        return digest_of(content), Delta.unpack(content).codes["fc.bias"].tolist()

    first, sent = send(1, None)
    assert sent == [7, 0]  # 0.03 is too little for a step of 0.1, but twice 0.03 is not.
    assert send(2, first)[1] == [7, 1]
    assert send(3, first)[1] == [7, 1]  # The hub never took round 2's.
    assert send(4, None)[1] == [7, 0]


def test_a_site_declines_what_is_over_its_limits(hub, site):
    choose(site, automatic=True, max_epochs=2)
    refused = client_of(site, "admin").post("/api/runs", json={"start": "scratch", "epochs": 3})
    assert problem_of(refused) == (409, "over_limit")

    hub.start(epochs=3, **SMALL)
    check_in(site)
    assert not work_off(site)
    check_in(site)
    assert states(hub.step()) == {"North": "declined"}


@pytest.mark.parametrize("kind", [JobKind.TRAIN, JobKind.VALIDATE])
def test_a_site_with_too_few_patients_sends_nothing_whatever_the_order(hub, site, wire, kind):
    hub.start(**SMALL)
    check_in(site)
    order = job_of(site).order
    if kind == JobKind.VALIDATE:
        network = {"weights": order["weights"], "input_size": 64}
        order = {"round_number": 1, "candidate": network, "baseline": None}
    admin = client_of(site, "admin")
    [study] = admin.get("/api/studies?result=unread&limit=1").json()["studies"]
    admin.delete(f"/api/studies/{study['id']}").raise_for_status()
    with site.transaction() as session:
        leases.want(session, Slot.SITE, kind, 1, order)
    wire.clear()
    work_off(site)

    assert (wire, job_of(site).error) == (
        [],
        "The hospital has too few patients to keep each one anonymous.",
    )
    check_in(site)
    assert json.loads(wire[0].content)["most_images"] == 0


def test_a_full_disk_is_shown_on_the_rounds_page_and_waited_out(hub, site, monkeypatch):
    hub.start(**SMALL)
    check_in(site)
    with monkeypatch.context() as full:
        full.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
        work_off(site)
    check_in(site)
    assert "disk is full" in hub.admin.get("/rounds/1").text

    work_off(site)
    assert states(hub.step()) == {"North": "done"}


@pytest.mark.parametrize("status", [408, 429, 503])
def test_an_update_that_meets_a_passing_refusal_is_sent_again(hub, site, status):
    hub.start(**SMALL)
    check_in(site)
    reachable = site.services[Connections]
    answer_hub_calls(site, lambda _request: httpx.Response(status))
    work_off(site)
    site.services[Connections] = reachable
    check_in(site)
    work_off(site)

    assert states(hub.step()) == {"North": "done"}


def test_the_next_weights_come_as_a_step_and_must_match_their_hash(hub, site, wire):
    hub.start(**SMALL)
    check_in(site)
    work_off(site)
    hub.step()
    aggregate = hub.stored_round(1).aggregate_weights
    step = hub.node.steps.read(aggregate)
    hub.node.steps.path(aggregate).write_bytes(constant_delta(0.5))
    downloads.fetch_weights(site, aggregate)
    assert wire[-1].url.path.endswith(aggregate)
    site.weights.path(aggregate).unlink()
    whole = hub.node.weights.read(aggregate)
    hub.node.weights.path(aggregate).write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(Problem, match="do not match their hash"):
        downloads.fetch_weights(site, aggregate)
    hub.node.weights.path(aggregate).write_bytes(whole)
    hub.node.steps.path(aggregate).write_bytes(step)
    downloads.fetch_weights(site, aggregate)

    assert site.weights.read(aggregate) == hub.node.weights.read(aggregate)
    assert wire[-1].url.path.endswith("/step")
    assert len(step) < 45_200_000 / 4


def test_a_site_that_leaves_is_out_at_the_hub(hub, site):
    assert membership.leave(site, "a test")
    assert [each["name"] for each in hub.admin.get("/api/sites").json()] == ["Hub hospital"]


def test_a_restored_hubs_history_replaces_the_members_copy(hub, site):
    for _ in "12":
        run = hub.start()["run_id"]
        hub.admin.post(f"/api/runs/{run}/cancel")
    check_in(site)
    with hub.node.transaction() as session:
        session.execute(delete(Assignment))
        session.execute(delete(Round).filter_by(number=2))
        HubState.of(session).timeline = new_timeline()
    check_in(site)

    assert [each["number"] for each in client_of(site, "admin").get("/api/rounds").json()] == [1]
