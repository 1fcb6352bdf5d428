"""The node's own certificates over the years, and an operator's files."""

import shutil
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store
from typer.testing import CliRunner

from app.cli import cli
from app.connections import peers
from app.core import certificates, tls
from app.core.database import now
from app.core.errors import Problem
from app.core.settings import Settings
from app.core.tables import NodeRecord
from app.operations import backup_format, doctor
from app.protocol.invitation import InvitationText
from app.server import https
from app.site.client import HubClient
from tests.support.certificates import GREETING, from_pfx, serving

ENCODINGS = ["latin-1", "utf-8", "utf-8-sig"]


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path / "own")


def parsed(file):
    return x509.load_pem_x509_certificate(file.read_bytes())


def shown_at(port):
    return ssl.get_server_certificate(("127.0.0.1", port))


def serves_at(node, url):
    with node.transaction() as session:
        NodeRecord.of(session).url = url


def certificate_finding(node):
    return next(each for each in doctor.examine(node.settings) if each.check == "certificate")


def test_each_years_certificate_is_short_enough_for_safari_and_chains_to_the_anchor(
    settings, monkeypatch
):
    roots = Store([parsed(tls.own_anchor(settings))])
    for year in range(now().year, now().year + 21):
        for moment in (datetime(year, 1, 1, tzinfo=UTC), datetime(year, 12, 31, 23, tzinfo=UTC)):
            monkeypatch.setattr(tls, "now", lambda moment=moment: moment)
            shown = parsed(tls.own_files(settings)[0])
            for clock in (moment - timedelta(days=7), moment + timedelta(days=7)):
                policy = PolicyBuilder().store(roots).time(clock)
                assert policy.build_server_verifier(x509.DNSName("localhost")).verify(shown, [])
            assert shown.not_valid_after_utc - shown.not_valid_before_utc < timedelta(days=398)


def test_the_anchors_key_is_not_kept_and_a_backup_takes_every_file(settings):
    anchor, (_, key) = tls.own_anchor(settings), tls.own_files(settings)
    files = list(anchor.parent.iterdir())

    assert [each for each in files if "PRIVATE" in each.read_text()] == [key]
    with pytest.raises(Problem, match="not a PEM certificate and its"):
        https.context_showing(anchor, key)
    assert all(backup_format.FILE.fullmatch(f"tls/{each.name}") for each in files)


@pytest.mark.parametrize("from_first_release", [False, True])
def test_curl_and_a_member_trust_the_anchor_even_after_the_host_is_renamed(
    settings, monkeypatch, from_first_release
):
    if from_first_release:
        key, folder = certificates.new_key(), settings.private_folder("tls")
        (folder / "certificate.pem").write_bytes(certificates.self_signed(key))
        (folder / "key.pem").write_bytes(certificates.key_as_pem(key))
    anchor = tls.own_anchor(settings)
    pinned = tls.client_context(anchor.read_text())
    monkeypatch.setattr("socket.gethostname", lambda: "another-machine")

    with serving(https.renewing_context(settings)) as port:
        curl = ["curl", "-sS", "--noproxy", "*", "--cacert", anchor, f"https://localhost:{port}"]
        assert subprocess.check_output(curl) == GREETING
        assert httpx.get(f"https://127.0.0.1:{port}", verify=pinned).content == GREETING
        assert (shown_at(port) == anchor.read_text()) == from_first_release


def test_a_running_server_shows_the_new_years_certificate(settings, monkeypatch):
    next_year = now() + timedelta(days=366)
    with serving(https.renewing_context(settings)) as port:
        before = shown_at(port)
        monkeypatch.setattr(tls, "now", lambda: next_year)

        assert before != shown_at(port) == tls.own_files(settings)[0].read_text()


def test_an_operators_renewal_is_served_once_both_files_are_there(tmp_path):
    old, new = (tls.own_files(Settings(home=tmp_path / name)) for name in "ab")
    settings = Settings(home=tmp_path, tls_certificate=old[0], tls_key=old[1])
    with serving(https.renewing_context(settings)) as port:
        before = shown_at(port)
        old[0].unlink()
        assert shown_at(port) == before
        shutil.copy(new[0], old[0])
        assert shown_at(port) == before
        shutil.copy(new[1], old[1])
        assert shown_at(port) == new[0].read_text()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_from_a_pfx_is_served_and_trusted_by_the_own_site(
    make_node, settings, tmp_path, encoding
):
    certificate, key = tls.own_files(settings)
    node = make_node(tls_certificate=from_pfx(certificate, key, tmp_path / "a.pem", encoding))

    with serving(https.renewing_context(node.settings)) as port:
        serves_at(node, f"https://127.0.0.1:{port}")
        assert HubClient.of(node).weights("any") == GREETING
    assert "is valid until" in certificate_finding(node).detail


def test_an_invitation_takes_only_the_certificate_from_such_a_file(settings, tmp_path):
    certificate, key = tls.own_files(settings)
    exported = from_pfx(certificate, key, tmp_path / "a.pem").read_text("latin-1")
    text = InvitationText(url="https://hub.example.org", secret="s", certificate=exported)

    assert text.certificate == certificate.read_text()


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "command",
    ["pacs add P --ae-title P --host 127.0.0.1", "webhook add P https://127.0.0.1/hook"],
)
def test_a_peer_is_pinned_to_the_certificate_alone(
    node, settings, tmp_path, monkeypatch, command, encoding
):
    def add(with_key):
        file = from_pfx(*tls.own_files(settings), tmp_path / "a.pem", encoding, with_key)
        return CliRunner().invoke(cli, [*command.split(), "--certificate", str(file)])

    monkeypatch.setenv("PNEUMOFED_HOME", str(node.home))

    assert "holds a private key" in str(add(with_key=True).exception)
    assert add(with_key=False).exit_code == 0
    with node.transaction() as session:
        assert peers.by_name(session, "P").certificate == tls.own_files(settings)[0].read_text()


def test_the_doctor_names_a_file_with_no_certificate(make_node, settings):
    node = make_node(tls_certificate=tls.own_files(settings)[1])
    serves_at(node, "https://127.0.0.1:1")

    assert certificate_finding(node).detail.endswith("key.pem is not a PEM certificate.")
