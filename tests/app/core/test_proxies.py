"""Which proxy a call takes, and reaching a hub through one."""

import os
import select
import shutil
import socket
import subprocess
from socketserver import StreamRequestHandler

import pytest

from app.core import proxies, tls
from app.core.errors import Problem
from app.core.settings import Settings
from app.server import https
from app.site.client import HubClient, HubUnreachable
from benchmarks.rig.processes import free_port
from tests.support.certificates import GREETING, serving

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def no_proxy_of_the_developers(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def hub_settings(tmp_path):
    return Settings(home=tmp_path / "hub")


def relay_to(port, asked):
    """A SOCKS 5 and HTTP proxy, which notes the name that it is asked for and always dials port."""

    class Relay(StreamRequestHandler):
        def handle(self):
            if self.rfile.read(1) == b"\x05":
                self.rfile.read(self.rfile.read(1)[0])
                self.wfile.write(b"\x05\x00")
                asked.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
                self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            else:
                request, *_headers = iter(self.rfile.readline, b"\r\n")
                asked.append(request.split()[1].partition(b":")[0])
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", port)) as hub:
                other = {hub: self.request, self.request: hub}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)

    return Relay


@pytest.mark.parametrize(
    ("exempt", "host", "is_direct"),
    [
        ("[::1]", "hub.test", False),
        ("::1,fd00::/8,[::1]:80,<local>,,", "hub.test", False),
        ("", "[::1]", True),
        ("", "localhost", True),
        ("[fd00::7]", "[fd00::7]", True),
        ("fd00::7", "[fd00:0::7]:8000", True),
        ("fd00::/8", "[fd00::7]", True),
        ("[fd00::]/8", "[fe00::7]", False),
        ("[fd00::7]:8000", "[fd00::7]:8000", True),
        ("[fd00::7]:8000", "[fd00::7]", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "[fd00::7]", False),
        ("hub.test:443", "hub.test", True),
        ("other.test, .HUB.test", "a.hub.test", True),
        ("*.hub.test", "a.hub.test", True),
        ("https://hub.test/", "hub.test", True),
        ("hub.test", "myhub.test", False),
        ("*", "hub.test", True),
    ],
)
def test_no_proxy(monkeypatch, exempt, host, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("ALL_PROXY", "socks5://not-this-one.test")
    monkeypatch.setenv("NO_PROXY", exempt)

    assert proxies.proxy_for(f"https://{host}") == (None if is_direct else PROXY)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5", "socks5h", "socks"])
def test_a_member_reaches_its_hub_through_a_proxy(node, hub_settings, monkeypatch, scheme):
    context, anchor, asked = https.renewing_context(hub_settings), tls.own_anchor(hub_settings), []
    with (
        serving(context) as hub,
        serving(context if scheme == "https" else None, relay_to(hub, asked)) as proxy,
    ):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy}")
        monkeypatch.setenv("NO_PROXY", "localhost,[::1],fd00::/8")
        monkeypatch.setenv("SSL_CERT_FILE", str(anchor))
        answer = HubClient(node, "https://hub.test", anchor.read_text()).weights("any")

    assert (answer, asked) == (GREETING, [b"hub.test"])


@pytest.mark.parametrize(
    "setting",
    [
        "socks4://u:hunter2@proxy.test",
        "http://u:hunter2#@proxy.test",
        "http://proxy.test:port",
        "http://proxy.test:99999",
        "http://proxy.test/proxy.pac",
        "http://proxy..test",
        "http://:3128",
    ],
)
def test_an_unusable_proxy_is_named_without_its_password(node, monkeypatch, setting):
    monkeypatch.setenv("https_proxy", setting)

    with pytest.raises(HubUnreachable, match="HTTPS_PROXY is not a usable proxy") as failure:
        HubClient(node, "https://hub.test", None).greet()
    assert "hunter2" not in failure.value.detail


def test_a_proxy_that_fails_is_named(node, monkeypatch):
    class NotSocks(StreamRequestHandler):
        def handle(self):
            self.request.recv(100)
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with serving(None, NotSocks) as wrong:
        for port, cause in ((wrong, "does not speak SOCKS 5"), (free_port(), "refused")):
            monkeypatch.setenv("ALL_PROXY", f"socks5://u:hunter2@127.0.0.1:{port}")
            with pytest.raises(Problem, match=f"{cause}. .* the proxy socks5://127.0.0.1:{port}"):
                HubClient(node, "https://hub.test", None).greet()


def test_other_libraries_are_given_a_socks_address_that_they_know(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://proxy.test:1080/")
    proxies.respell_environment()

    assert os.environ["ALL_PROXY"] == "socks5://proxy.test:1080/"


def test_a_member_trusts_the_machines_authorities(node, hub_settings, monkeypatch):
    """OpenSSL reads both a file and a folder of them, where httpx would read only one."""
    anchor, store = tls.own_anchor(hub_settings), hub_settings.private_folder("store")
    shutil.copy(anchor, store)
    subprocess.run(["openssl", "rehash", store], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.own_anchor(node.settings)))
    monkeypatch.setenv("SSL_CERT_DIR", str(store))

    with serving(https.renewing_context(hub_settings)) as port:
        assert HubClient(node, f"https://localhost:{port}", None).weights("any") == GREETING
