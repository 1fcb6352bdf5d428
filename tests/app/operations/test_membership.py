import textwrap

import httpx
import pytest
from sqlalchemy import update

from app.core.database import now
from app.core.errors import Problem
from app.hub.tables import Invitation
from app.protocol.invitation import InvitationText
from app.protocol.messages import PROTOCOL_HEADER
from benchmarks.rig.processes import free_port
from tests.support.nodes import answer_hub_calls, client_of, problem_of


def redeem(hub, invitation):
    return hub.admin.post("/hub/members", json={"secret": invitation.secret})


def test_an_invitation_works_once_and_not_when_withdrawn_or_expired(hub):
    used, withdrawn, expired = (hub.invite(name) for name in "ABC")
    assert redeem(hub, used).json()["name"] == "A"
    hub.admin.delete("/api/invitations/2").raise_for_status()
    with hub.node.transaction() as session:
        session.execute(update(Invitation).filter_by(name="C").values(expires_at=now()))

    for invitation in (used, withdrawn, expired):
        assert problem_of(redeem(hub, invitation)) == (403, "invalid_invitation")


def test_a_revoked_site_is_out_and_its_name_is_free(hub):
    site = hub.add_site("North")
    again = {"name": "north", "url": "https://hub.example.org"}
    assert problem_of(hub.admin.post("/api/invitations", json=again)) == (409, "name_taken")
    hub.admin.delete("/api/sites/2").raise_for_status()

    assert site.http.post("/hub/check-in", json=site.presence).status_code == 401
    assert hub.admin.post("/api/invitations", json=again).status_code == 201
    assert problem_of(hub.admin.delete("/api/sites/1")) == (409, "own_site")


def test_plain_http_is_only_for_this_machine(hub):
    def invite(url):
        return hub.admin.post("/api/invitations", json={"name": "North", "url": url}).json()

    assert "https://" in invite("http://hub.example.org")["detail"]
    assert "only this machine" in invite("http://[::1]:8000")["warning"]
    assert invite("https://hub.example.org")["warning"] is None


def test_an_invitation_survives_being_mailed_but_not_being_cut(hub):
    invitation = hub.invite("North")
    mailed = ' "' + "\r\n".join(textwrap.wrap(invitation.encode(), 40)) + '"\n'

    assert InvitationText.decode(mailed) == invitation
    for broken in (invitation.encode()[:-9], "", "pfi_é"):
        with pytest.raises(Problem, match="not a whole invitation"):
            InvitationText.decode(broken)


def test_why_a_node_cannot_join(hub):
    def join(invitation):
        return problem_of(hub.admin.post("/api/hub", json={"invitation": invitation.encode()}))[1]

    stopped_hub = InvitationText(url=f"http://127.0.0.1:{free_port()}", secret="x")
    assert join(hub.invite("Myself")) == "own_invitation"
    assert join(stopped_hub) == "hub_unreachable"
    hub.add_site("North")
    assert join(stopped_hub) == "has_members"


def test_a_web_page_in_place_of_a_hub_is_named(hub):
    answer_hub_calls(hub.node, lambda _request: httpx.Response(200, html="<h1>Sign in</h1>"))
    invitation = InvitationText(url="http://127.0.0.1:1", secret="x").encode()

    assert problem_of(hub.admin.post("/api/hub", json={"invitation": invitation}))[1] == "not_a_hub"


def test_a_hub_of_another_release_is_named(hub, make_node):
    def relay(request):
        headers = {"Authorization": request.headers.get("Authorization", ""), PROTOCOL_HEADER: "99"}
        answer = client_of(hub.node).post(
            request.url.path, content=request.content, headers=headers
        )
        return httpx.Response(answer.status_code, content=answer.content)

    site = make_node("site")
    answer_hub_calls(site, relay)
    invitation = {"invitation": hub.invite("North").encode()}
    refusal = client_of(site, "admin").post("/api/hub", json=invitation)

    assert problem_of(refusal) == (409, "version_mismatch")
    assert "speaks protocol 99, and the hub speaks" in refusal.json()["detail"]
