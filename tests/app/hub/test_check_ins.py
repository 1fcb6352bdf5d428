"""What a check-in costs, and how a member's copy of the rounds keeps up."""

import pytest
from sqlalchemy import event

from app.core.database import now
from app.hub import mirroring
from app.hub.tables import Assignment, HubState, Round, Site, new_timeline
from app.operations import membership
from app.protocol import signing
from app.protocol.messages import Bookmark
from app.protocol.states import RoundState
from app.site.check_in import check_in
from tests.support.nodes import client_of
from tests.support.scripted_hub import ScriptedHub

SHIPPED = {"start": "served"}


@pytest.fixture
def node(make_node):
    return make_node(shipped_model=True)


@pytest.fixture
def member(hub, make_node):
    node = make_node("member")
    hub.connect(node, [])
    membership.join(node, hub.invite("Member").encode(), "a test")
    check_in(node)
    return node


def copy_at(member):
    return client_of(member, "admin").get("/api/rounds").json()


def keep_up(site, **changes):
    """Checks in, and remembers the answer as a node does."""
    told = site.check_in(**{"bookmark": site.presence.get("bookmark", {})} | changes)
    site.presence |= {"timeline": told["timeline"], "bookmark": told["rounds"]["bookmark"]}
    if told["members"]:
        site.presence["fingerprint"] = signing.fingerprint(told["members"])
    if told["promoted"]:
        site.presence["knows"] = told["promoted"]["id"]
    return told


def at_work(stage):
    return {"round_number": 1, "stage": stage, "state": "working", "progress": 0.5, "error": None}


@pytest.mark.parametrize("stage", ["train", "mask"])
def test_a_steady_check_in_costs_the_same_with_more_sites(make_node, monkeypatch, stage):
    monkeypatch.setattr(mirroring, "SITES_AT_ONCE", 2)

    def cost(count):
        hub = ScriptedHub(make_node(f"hub{count}", shipped_model=True))
        sites = [hub.add_site(f"Site {number}") for number in range(count)]
        hub.start(**SHIPPED)
        if stage == "mask":
            hub.rewrite(Round, state=RoundState.MASKING)
            hub.rewrite(Assignment, stage="mask")
        sites[0].presence |= {"work": at_work(stage), "timeline": hub_timeline(hub)}
        keep_up(sites[0])
        statements = []
        event.listen(hub.node.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
        told = keep_up(sites[0])
        assert (told["carry_on"], told["order"], told["members"]) == (True, None, None)
        return len(statements), len(told["rounds"]["progress"]["sites"]), told["rounds"]["reports"]

    assert cost(3) == cost(9)


def hub_timeline(hub):
    with hub.node.transaction() as session:
        return HubState.of(session).timeline


def test_a_member_hears_of_every_sites_progress_in_turn(hub, member, monkeypatch):
    monkeypatch.setattr(mirroring, "SITES_AT_ONCE", 2)
    sites = [hub.add_site(name) for name in "ABCDE"]
    hub.start(**SHIPPED)
    check_in(member)
    for site in sites[:-1]:
        site.report()
    sites[-1].send_update(1).raise_for_status()
    check_in(member)
    assert [work["progress"] for work in copy_at(member)[0]["sites"]] == [0.25, 0.25, 0, 0, 0]

    check_in(member)
    check_in(member)
    assert copy_at(member) == hub.rounds()
    assert copy_at(member)[0]["training_loss"] == 0.5


def test_a_long_history_arrives_in_parts_and_again_after_a_renaming(hub, member, monkeypatch):
    monkeypatch.setattr(mirroring, "ROUNDS_AT_ONCE", 2)
    hub.add_site("North")
    for run in (1, 2, 3):
        hub.start(**SHIPPED)
        hub.admin.post(f"/api/runs/{run}/cancel").raise_for_status()
    hub.start(**SHIPPED)
    check_in(member)
    assert [report["number"] for report in copy_at(member)] == [1, 2, 4]
    check_in(member)
    assert copy_at(member) == hub.rounds()

    hub.admin.patch("/api/sites/3", json={"name": "Northern"}).raise_for_status()
    check_in(member)
    check_in(member)
    assert copy_at(member) == hub.rounds()
    assert copy_at(member)[2]["sites"][0]["site"] == "Northern"


def test_the_members_are_listed_after_each_change_and_only_then(hub):
    site, other = hub.add_site("North"), hub.add_site("South")
    changes = [
        lambda: None,
        lambda: hub.add_site("West"),
        lambda: other.check_in(signing_key="1" * 64),
        lambda: hub.admin.patch("/api/sites/3", json={"name": "Southern"}),
        lambda: hub.admin.delete("/api/sites/3"),
    ]
    for change in changes:
        change()
        listed = keep_up(site)["members"]
        assert (bool(listed), keep_up(site)["members"]) == (True, None)
    assert listed.keys() == {"North", "West"}


def test_a_restored_hub_sends_its_order_although_the_site_has_one_of_that_number(hub):
    site = hub.add_site("North")
    hub.start(**SHIPPED)
    keep_up(site)
    assert keep_up(site, work=at_work("train"))["carry_on"]
    hub.rewrite(HubState, timeline=new_timeline())
    assert keep_up(site)["order"]["round_number"] == 1


def test_a_round_that_ends_during_a_check_in_is_reported_as_ended(hub):
    hub.add_site("North")
    hub.start(**SHIPPED)
    with hub.node.session() as session:
        state, site, was_open = HubState.of(session), session.get(Site, 1), session.get(Round, 1)
        session.commit()
        hub.rewrite(Round, state=RoundState.FAILED, ended_at=now())
        told = mirroring.news(session, state, was_open, site, Bookmark())

    assert told.bookmark.ended_through == 1
    assert all(report.ended_at for report in told.reports)
