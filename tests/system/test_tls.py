"""Joining over TLS, and refusing what crossed a network in the clear."""

import pytest
from fastapi.testclient import TestClient

from app.core import tls
from app.core.errors import Problem
from app.core.settings import Settings
from app.operations import doctor, membership
from app.protocol.invitation import InvitationText
from app.server import listening
from app.server.application import create_app
from app.site.tables import Membership
from app.web.transport import private_in_transit
from benchmarks.rig.processes import wait_for
from tests.support.certificates import from_pfx


def findings(node):
    return {each.check: each for each in doctor.examine(node.settings)}


def test_a_site_trusts_only_the_invitations_certificate_and_the_doctor_names_each_fault(
    live_node, make_node
):
    hub, site, stranger = (
        live_node("hub").start("--tls", "--no-worker"),
        make_node(),
        make_node("x"),
    )
    hub.ready()
    invited = hub.run("invite", "North")
    assert "only this machine can reach" in invited.stderr
    other = tls.own_anchor(stranger.settings).read_text()
    forged = InvitationText.decode(invited.stdout).model_copy(update={"certificate": other})
    with pytest.raises(Problem, match="its certificate is not"):
        membership.join(site, forged.encode(), "a test")

    membership.join(site, invited.stdout, "a test")
    assert "knows this hospital as North" in findings(site)["hub"].detail
    hub.run("revoke", "north")
    assert "has revoked it" in findings(site)["membership"].detail
    with site.transaction() as session:
        Membership.of(session).hub_certificate = other
    assert "not the one in the invitation" in findings(site)["certificate"].detail
    hub.kill()
    assert "Connection refused" in findings(site)["hub"].detail


def test_a_certificate_from_an_authority_needs_no_pin(live_node, make_node, tmp_path, monkeypatch):
    authority = Settings(home=tmp_path / "authority")
    exported = from_pfx(*tls.own_files(authority), tmp_path / "hub.pem")
    hub = live_node("hub", tls_certificate=exported).start("--no-worker").ready()
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.own_anchor(authority)))
    joined = membership.join(make_node(), hub.run("invite", "North").stdout, "a test")

    assert (joined.hub_url, joined.hub_certificate) == (hub.url, None)
    wait_for(lambda: hub.get("/api/sites")[0]["seen_at"])  # Its own site reaches it too.
    assert "is valid until" in findings(hub.node)["certificate"].detail


@pytest.mark.parametrize(
    ("host", "proxy", "scheme"),
    [("127.0.0.1", "", "http"), ("0.0.0.0", "", "https"), ("0.0.0.0", "192.0.2.7", "http")],
)
def test_beyond_loopback_it_is_tls_unless_a_proxy_is_named(tmp_path, host, proxy, scheme):
    listener = listening.listen(Settings(home=tmp_path, proxy=proxy), host, 0, force_tls=False)
    listener.socket.close()

    assert listener.url.startswith(f"{scheme}://127.0.0.1:")
    assert bool(listener.context) == (scheme == "https")


def test_a_key_that_is_not_the_certificates_is_named(tmp_path):
    one, other = (tls.own_files(Settings(home=tmp_path / name)) for name in "ab")
    settings = Settings(home=tmp_path, tls_certificate=one[0], tls_key=other[1])

    with pytest.raises(Problem, match="not a PEM certificate and its"):
        listening.listen(settings, "127.0.0.1", 0, force_tls=False)


@pytest.mark.parametrize(
    ("peer", "forwarded", "status"),
    [
        ("127.0.0.1", None, 200),
        ("192.0.2.7", "https", 200),
        ("192.0.2.7", "http", 403),
        ("127.0.0.1", "http", 403),
        ("testserver", None, 200),  # The node's own address.
        ("198.51.100.1", None, 403),
        ("198.51.100.1", "https", 403),
    ],
)
def test_plain_http_is_only_for_this_machine_and_the_proxy(make_node, peer, forwarded, status):
    node = make_node(proxy="192.0.2.0/28, 203.0.113.9")
    app = private_in_transit(create_app(node), node.settings.proxy)
    headers = (
        {"X-Forwarded-Proto": forwarded, "X-Forwarded-For": "198.51.100.2"} if forwarded else {}
    )

    assert TestClient(app, client=(peer, 1)).get("/healthz", headers=headers).status_code == status
