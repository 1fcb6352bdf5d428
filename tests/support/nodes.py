"""Nodes to test: in this process behind a test client, or as real processes."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import httpx
from fastapi.testclient import TestClient

from app.accounts import tokens
from app.accounts.roles import COMMAND_LINE
from app.accounts.schemas import NewToken
from app.core import processes, tls
from app.core.database import now
from app.core.lock import take_lock
from app.core.settings import Settings
from app.data import importing, sources
from app.models import registry
from app.models.version import ModelVersion
from app.operations.startup import open_node
from app.protocol.messages import PROTOCOL, PROTOCOL_HEADER
from app.server.application import create_app
from app.site.client import Connections
from app.studies.states import ImportTerms
from benchmarks.rig.processes import kill_with_children, wait_for
from ml.evaluation.calibration import Calibration
from ml.network import weights
from ml.scope.populations import Population, Scope

_scratch = tempfile.TemporaryDirectory()
SHARED_CACHE = Path(_scratch.name)
PASSWORD = "a long enough phrase"
SPEAKING = {PROTOCOL_HEADER: PROTOCOL}


def open_test_node(**settings):
    """Test nodes share their compiled networks, which would take each of them seconds to make."""
    node = open_node(Settings(**{"scope_check": False, **settings}))
    for folder in (node.compiled, node.precisions):
        if not folder.exists():
            (shared := SHARED_CACHE / folder.name).mkdir(exist_ok=True)
            node.cache.mkdir(exist_ok=True)
            folder.symlink_to(shared)
    return node


def bearer(node, role):
    with node.transaction() as session:
        issued = tokens.issue(session, NewToken(name=f"{role} program", role=role), COMMAND_LINE)
    return {"Authorization": f"Bearer {issued.token}"}


def client_of(node, role=None):
    return TestClient(create_app(node), headers=SPEAKING | (bearer(node, role) if role else {}))


def sign_in(client, name, password=PASSWORD):
    """As the pages do it: the cookie, and the CSRF token from a page."""
    response = client.post("/api/session", json={"name": name, "password": password})
    if response.is_success:
        token = re.search(r'name="csrf-token" content="(\w+)"', client.get("/").text)[1]
        client.headers["X-CSRF-Token"] = token
    return response


def answer_hub_calls(node, answer):
    """`answer` takes each request that the node sends to its hub, and returns the response."""
    client = httpx.Client(transport=httpx.MockTransport(answer))
    node.services[Connections] = SimpleNamespace(to=lambda *_: client)


def import_folder(node, folder, table=None, correct=False):
    terms = ImportTerms(corrects_before=now() if correct else None)
    return list(importing.import_all(node, sources.on_disk(folder, table), COMMAND_LINE, terms))


def serve_a_useless_model(node):
    from ml.network import initial_weights, tensors  # Most tests need no PyTorch.

    blind = tensors.as_arrays(initial_weights.from_scratch(0))
    blind["fc.weight"].fill(0)
    version = ModelVersion(
        weights=node.weights.add(weights.to_bytes(blind)),
        input_size=64,
        origin="test",
        parent=None,
        calibration=Calibration(),
        metrics=None,
        scope=Scope([Population("Anywhere", 1, [], (1, 5))]),
        format=1,
    )
    with node.transaction() as session:
        take_lock(session)
        registry.promote(session, version)
        registry.serve(session, version, "A test wants one.")
    return version.id


def predict(client, content, name="chest.png", **fields):
    return client.post("/predict", files={"file": (name, content)}, data=fields)


def label(client, study, verdict):
    return (
        client.put(f"/api/studies/{study}/label", json={"label": verdict}).raise_for_status().json()
    )


def problem_of(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


class LiveNode:
    """`pneumofed serve` and the other commands, run as a user runs them."""

    def __init__(self, home, **settings):
        settings = {"home": home, "poll_seconds": 0.3, "scope_check": False, **settings}
        self.node = open_test_node(**settings)
        self.environment = {f"PNEUMOFED_{k.upper()}": str(v) for k, v in settings.items()}
        self.environment["OMP_NUM_THREADS"] = "1"
        self.log = home / "serve.log"
        self.process, self.port, self.wrapper = None, 0, []

    def start(self, *options):
        serve = processes.python_module("app", "serve", "--port", str(self.port), *options)
        with self.log.open("a") as log:
            self._earlier = log.tell()
            self.process = subprocess.Popen(
                [*self.wrapper, *serve],
                env=processes.child_environment() | self.environment,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        return self

    def ready(self):
        def announced():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(rb"serving at (\S+),.*\n", self.log.read_bytes()[self._earlier :])

        self.url = wait_for(announced)[1].decode()
        trust = tls.client_context(tls.read_certificates(tls.served_anchor(self.node.settings)))
        headers = bearer(self.node, "admin")
        self.api = httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=trust)
        return self

    def stop(self):
        processes.stop(self.process, 30)

    def kill(self):
        if self.process and self.process.poll() is None:
            kill_with_children(self.process)

    def run(self, *arguments, check=True, typed=""):
        command = processes.python_module("app", *map(str, arguments))
        done = subprocess.run(
            command,
            env=os.environ | self.environment,
            input=typed,
            capture_output=True,
            text=True,
            timeout=300,
            start_new_session=True,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def get(self, path):
        return self.api.get(path).raise_for_status().json()
