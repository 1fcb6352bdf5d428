"""A whole run watched for leaks, and a seeded few of the faults that `matrix.py` plays."""

import json
import random
import re
import shutil
from types import SimpleNamespace

import imagecodecs
import pydicom
import pytest
from sqlalchemy import select

from app.audit.tables import Entry, Topic
from app.core.blobs import digest_of
from ml.federated.deltas import Delta
from tests.faults.faults import FAULTS
from tests.faults.federation import BACKENDS, PATIENT_NAME, SERVERS, federation

pytestmark = pytest.mark.xdist_group("faults")

KILLS = [fault for fault in FAULTS if fault.what.startswith("kill")]
SELECTION = [
    random.Random(seed).choice([fault for fault in KILLS if fault.backend == backend])
    for seed, backend in enumerate(BACKENDS, start=1)
]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    folder = tmp_path_factory.mktemp("undisturbed")
    with federation(folder, SERVERS, traced=True) as running:
        weights, _ = running.run()
        requests = list(running.proxy.requests)
        with running.site.node.transaction() as session:
            logged = session.scalars(select(Entry).filter_by(topic=Topic.SENT)).all()
    storage = {server.port for server in running.servers.values()}
    hubs = {"hub": {running.hub.port}, "site": {running.proxy.port, running.site.port}}
    allowed = {name: storage | ports for name, ports in hubs.items()}  # A site starts as its own.
    return SimpleNamespace(
        folder=folder, weights=weights, requests=requests, logged=logged, allowed=allowed
    )


def traces_of(file):
    """What would give this film or its patient away, were it to appear anywhere."""
    film = pydicom.dcmread(file)
    words = [file.stem, film.PatientID, *PATIENT_NAME.split("^"), digest_of(file.read_bytes())[:16]]
    rows = [row.tobytes()[:24] for row in film.pixel_array[::16]]
    return [*(word.encode() for word in words), *rows]


def test_no_pixel_file_name_or_patient_field_leaves_the_site(undisturbed):
    files = sorted((undisturbed.folder / "films-1").rglob("*.dcm"))
    traces = {trace for file in files for trace in traces_of(file)}
    seen = []
    for request in undisturbed.requests:
        seen += [request.target.encode(), request.headers.encode(), request.body]
        if "/update" in request.target:
            Delta.unpack(request.body)  # It holds the network's tensors, and nothing besides.
            seen.append(imagecodecs.zstd_decode(request.body))
    everything = b"\n".join(seen)

    assert sum("/update" in request.target for request in undisturbed.requests) == 2
    assert sum("/scores" in request.target for request in undisturbed.requests) == 2
    assert [trace for trace in traces if trace in everything] == []
    assert sum(trace in files[0].read_bytes() for trace in traces) >= 7  # The search would tell.


def test_the_audit_log_has_everything_that_the_site_sent(undisturbed):
    logged = [(entry.subject, json.loads(entry.detail)) for entry in undisturbed.logged]
    for request in undisturbed.requests:
        path = request.target.partition("?")[0]
        details = [detail for subject, detail in logged if subject == f"{request.method} {path}"]
        assert details, path
        if path.endswith("/update"):
            assert digest_of(request.body) in [detail["sha256"] for detail in details]
        elif path.endswith("/members"):
            assert json.loads(request.body)["secret"] not in str(details)
        elif request.body:
            sent = json.loads(request.body)
            (sent.get("work") or {}).pop("progress", None)
            assert any(sent.items() <= detail.items() for detail in details), sent


@pytest.mark.parametrize("name", ["hub", "site"])
def test_a_node_connects_only_to_its_hub_broker_and_database(undisturbed, name):
    calls = (undisturbed.folder / f"{name}.strace").read_text()
    reached = set(re.findall(r'sin6?_port=htons\((\d+)\)[^}]*?"([^"]*)"', calls))

    assert len(reached) >= 3
    assert reached <= {(str(port), "127.0.0.1") for port in undisturbed.allowed[name]}


@pytest.mark.parametrize("fault", SELECTION, ids=str)
def test_the_run_finishes_by_itself_with_the_same_weights(undisturbed, fault, tmp_path):
    with federation(tmp_path, fault.backend) as running:
        weights, _ = fault.play(running)

    assert weights == undisturbed.weights
