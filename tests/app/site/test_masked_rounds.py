"""Real sites mask their updates for a real hub, which a test may make dishonest."""

import json
from datetime import timedelta

import numpy as np
import pytest

from app.core.database import now
from app.core.errors import Conflict
from app.hub.tables import Assignment, HubState, Site
from app.jobs.running import Declined
from app.protocol import signing
from app.protocol.orders import MaskOrder
from app.protocol.updates import grid_of
from app.site import masked_updates, tasks
from app.site.workspace import Workspace
from ml.federated import masking
from ml.network import weights
from ml.progress import ignore_progress
from tests.support.members import QUICK
from tests.support.scripted_hub import states

NAME = "layer4.1.conv2.weight"


def delta_of(member):
    member.check_in()
    return Workspace.as_it_stands(member.node, MaskOrder(**member.job().order).training).exact()


def step_taken(hub, number):
    stored = hub.stored_round(number)
    base, result = (
        weights.from_bytes(hub.node.weights.read(digest))[NAME]
        for digest in (stored.base_weights, stored.aggregate_weights)
    )
    return result - base


def likeness(one, other):
    return float(np.vdot(one, other) / np.linalg.norm(one) / np.linalg.norm(other))


def fall_silent(hub, name):
    site_id = next(
        each["id"] for each in hub.admin.get("/api/sites").json() if each["name"] == name
    )
    long_ago = now() - timedelta(hours=1)
    hub.rewrite(Site, Site.id == site_id, seen_at=long_ago)
    hub.rewrite(Assignment, Assignment.site_id == site_id, active_at=long_ago)


def test_a_round_survives_a_dropout_at_each_step_and_gives_the_mean_of_the_rest(hub, members):
    a, b, c, d, e, _ = members.add("ABCDEF")
    hub.start(**QUICK)
    members.work(a, b, c, d, e)
    fall_silent(hub, "F")  # It never trains.
    assert hub.step()["state"] == "masking"

    deltas = [delta_of(each)[NAME] for each in (a, b, c, d)]
    members.work(a, b, c, d)
    fall_silent(hub, "E")  # It never uploads, so the others mask again.
    hub.step()
    assert members.work(a, b, c, d)["state"] == "unmasking"
    d.admin.delete("/api/hub").raise_for_status()  # And D never releases.
    [study] = a.admin.get("/api/studies?result=unread&limit=1").json()["studies"]
    a.admin.delete(f"/api/studies/{study['id']}").raise_for_status()
    report = members.work(a, b, c)

    assert (report["masked"], report["state"]) == (True, "closed")
    assert "".join(state[0] for state in states(report).values()) == "ddddaa"
    assert likeness(step_taken(hub, 1), sum(deltas)) > 0.99
    assert 0.95 < np.linalg.norm(step_taken(hub, 1)) / np.linalg.norm(sum(deltas) / 4) < 1.05
    first, second = (request.content[-100_000:] for request in a.sent("masked"))
    assert sum(map(int.__eq__, first, second)) < 1000  # Fresh masks.
    assert not any(each.sent("update") for each in members.all)


def test_all_that_the_hub_learns_shows_the_sum_and_no_sites_update(hub, members):
    sites = members.add("ABC")
    hub.start(**QUICK)
    members.work(*sites[:2])
    fall_silent(hub, "C")  # The round cannot be masked without it, and so waits.
    assert hub.step()["masked"]
    members.work()
    deltas, order = [delta_of(each) for each in sites], MaskOrder(**sites[0].job().order)
    members.work()
    members.work()

    grid = grid_of(order.training.recipe, order.offers)
    uploads = [each.sent("masked")[0] for each in sites]
    shares = [json.loads(each.sent("shares")[0].content)["shares"] for each in sites]
    secrets = masking.recover_secrets(
        {holder: [int(each, 16) for each in held] for holder, held in enumerate(shares)},
        [each.url.params["commitment"] for each in uploads],
    )
    seen = [grid.unpack(each.content[-grid.packed_bytes :]) for each in uploads]
    true = [grid.signed(grid.integers(*site)[0]) for site in enumerate(deltas)]
    assert np.array_equal(grid.signed(masking.unmasked_sum(seen, secrets)), sum(true))
    for upload, secret, own in zip(seen, secrets, true, strict=True):
        without_self_mask = grid.signed(masking.unmasked_sum([upload], [secret]))
        assert abs(np.corrcoef(without_self_mask, own)[0, 1]) < 5 / grid.length**0.5


def test_a_dishonest_hub_gets_no_second_sum_and_cannot_forge_a_group(hub, members):
    a, *_ = members.add("ABCD", allow_unmasked=True)
    hub.start(**QUICK)
    members.work()
    a.check_in()
    whole = a.job().order
    without_d = whole | {"offers": whole["offers"][:3], "attempt": 2}

    def refused(work, order, why):
        sent = len(a.wire)
        with pytest.raises(Declined, match=why):
            work(a.node, order, ignore_progress)
        assert len(a.wire) == sent

    own, b, c, _ = MaskOrder(**whole).offers
    key = signing.new_private_key()
    made_up = c.model_copy(update={"signing_key": signing.public_key(key)})
    made_up.signature = signing.sign(key, made_up.statement(MaskOrder(**whole).training.terms))
    swapped = c.model_copy(update={"exchange_key": "9" * 64})
    for third in (made_up, swapped, b):
        forged = whole | {"offers": [each.model_dump() for each in (own, b, third)]}
        refused(masked_updates.upload, forged, "not those that the members signed")

    members.work()
    refused(masked_updates.upload, without_d | {"attempt": 1}, "another group")
    a.check_in()
    release = a.job().order
    a.work()
    refused(masked_updates.upload, without_d, "another group")
    refused(tasks.train, whole["training"] | {"masked": False}, "part of a masked sum")

    members.all[1].check_in()
    a, earlier = members.all[1], members.all[1].job().order
    later = earlier | {"stage": "mask", "offers": release["offers"][:3], "attempt": 2}
    with pytest.raises(Conflict, match="begun again"):  # The honest hub refuses the upload.
        masked_updates.upload(a.node, later, ignore_progress)
    refused(masked_updates.release, earlier, "not the latest group")


def test_after_a_garbage_sum_the_run_goes_on_and_finds_the_broken_site(hub, members):
    a, b, c, d = members.add("ABCD")
    hub.start(**QUICK)

    deltas = []

    def play(*sites):
        members.work(*sites)
        deltas.append(delta_of(b)[NAME])
        members.work(*sites)
        if a in sites:
            upload = a.sent("masked")[-1].content[48 * len(sites) :]
            folder = hub.node.updates(hub.rounds()[-1]["number"])
            folder.path(folder.add(upload)).write_bytes(upload[::-1])
        return members.work(*sites)

    play(a, b, c, d)
    play(b, c, d)
    spoiled, again = hub.rounds()

    assert (spoiled["state"], spoiled["run_ending"]) == ("failed", None)
    assert (again["position"], again["run_ending"]) == (1, "completed")
    assert states(again) == {"A": "set_aside", "B": "done", "C": "done", "D": "done"}
    assert hub.stored_round(2).base_weights == hub.stored_round(1).base_weights
    assert not np.array_equal(*deltas)  # It did not make the same update for another group.


def test_with_two_left_only_a_site_that_allows_it_sends_a_readable_update(hub, members):
    [willing], [unwilling, leaving] = members.add("A", allow_unmasked=True), members.add("BC")
    hub.start(**QUICK)
    members.work(willing, unwilling)
    leaving.check_in()
    leaving.admin.post("/api/runs/1/leave").raise_for_status()
    assert not members.work(leaving)["masked"]
    report = members.work()

    assert states(report) == {"A": "done", "B": "declined", "C": "left"}
    assert "not masked" in report["sites"][1]["error"]
    assert [len(each.sent("update")) for each in members.all] == [1, 0, 0]


def test_a_changed_key_is_refused_until_the_admin_confirms_the_fingerprint(hub, members):
    a, b, _ = members.add("ABC")
    a.privacy(require_confirmed=True)
    hub.start(**QUICK)
    a.work()
    assert "not with B and C" in hub.step()["sites"][0]["error"]

    b.check_in()
    heard = b.privacy()["fingerprint"]
    assert a.admin.post("/api/privacy/confirmation", json={"fingerprint": heard[:-1]}).is_error
    a.admin.post(
        "/api/privacy/confirmation", json={"fingerprint": heard.lower()}
    ).raise_for_status()
    assert all(each["confirmed"] for each in a.privacy()["members"])

    hub.admin.post("/api/runs/1/cancel")
    hub.rewrite(Site, Site.name == "B", signing_key="1" * 64)
    hub.rewrite(HubState, fingerprint=None)
    hub.start(**QUICK)
    a.work()
    assert "key of B has changed" in hub.step()["sites"][0]["error"]
    assert a.privacy()["fingerprint"] != heard
    assert "Changed" in a.admin.get("/privacy").text
