"""A whole run watched for leaks, and one of the faults that `matrix.py` plays."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from sqlalchemy import select

from app.audit.tables import Entry, Topic
from app.core.blobs import digest_of
from app.jobs.tables import Slot
from app.protocol.orders import MaskOrder
from app.protocol.updates import grid_of
from app.site.workspace import Workspace
from ml.federated.masking import SEALED_BYTES
from tests.faults.faults import Fault
from tests.faults.federation import PATIENT_NAME, SERVERS, federation

pytestmark = pytest.mark.xdist_group("faults")

FAULT = Fault(SERVERS, "kill the site's API", "upload")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    folder = tmp_path_factory.mktemp("undisturbed")
    with federation(folder, SERVERS, traced=True) as running:
        masked = []

        def note_the_true_update(request):
            if "/masked" in request.target:
                order = MaskOrder(**running.job(running.site, Slot.SITE).order)
                masked.append(
                    (order, Workspace.as_it_stands(running.site.node, order.training).exact())
                )

        running.proxy.halfway = note_the_true_update
        weights, _ = running.run()
        requests = list(running.proxy.requests)
        with running.site.node.transaction() as session:
            logged = session.scalars(select(Entry).filter_by(topic=Topic.SENT)).all()
        storage = {server.port for server in running.servers.values()}
        hubs = {"hub": {running.hub.port}, "site": {running.proxy.port, running.site.port}}
        yield SimpleNamespace(
            running=running,
            weights=weights,
            requests=requests,
            logged=logged,
            masked=list(masked),
            calls={name: (folder / f"{name}.strace").read_text() for name in hubs},
            allowed={
                name: storage | ports for name, ports in hubs.items()
            },  # A site starts as its own.
        )


def traces_of(file):
    """What would give this film or its patient away, were it to appear anywhere."""
    film = pydicom.dcmread(file)
    words = [file.stem, film.PatientID, *PATIENT_NAME.split("^"), digest_of(file.read_bytes())[:16]]
    rows = [row.tobytes()[:24] for row in film.pixel_array[::16]]
    return [*(word.encode() for word in words), *rows]


def test_no_pixel_file_name_or_patient_field_leaves_the_site(undisturbed):
    files = sorted((undisturbed.running.folder / "films-1").rglob("*.dcm"))
    traces = {trace for file in files for trace in traces_of(file)}
    seen = []
    for request in undisturbed.requests:
        seen += [request.target.encode(), request.headers.encode(), request.body]
    everything = b"\n".join(seen)

    assert sum("/masked" in request.target for request in undisturbed.requests) == 2
    assert sum("/scores" in request.target for request in undisturbed.requests) == 2
    assert [trace for trace in traces if trace in everything] == []
    assert sum(trace in files[0].read_bytes() for trace in traces) >= 7  # The search would tell.


def test_nothing_on_the_wire_correlates_with_the_sites_update(undisturbed):
    large = [request for request in undisturbed.requests if len(request.body) > 100_000]
    for request, (order, delta) in zip(large, undisturbed.masked, strict=True):
        grid = grid_of(order.training.recipe, order.offers)
        true = grid.integers(1, delta)[0]
        seen = grid.unpack(request.body[3 * SEALED_BYTES :])
        if_unmasked = grid.unpack(grid.pack(true))

        likeness = np.corrcoef([grid.signed(each) for each in (true, seen, if_unmasked)])[0]
        assert abs(likeness[1]) < 5 / grid.length**0.5
        assert likeness[2] > 0.99
    assert len(large) == 2


def test_the_audit_log_has_everything_that_the_site_sent(undisturbed):
    logged = [(entry.subject, json.loads(entry.detail)) for entry in undisturbed.logged]
    for request in undisturbed.requests:
        path = request.target.partition("?")[0]
        details = [detail for subject, detail in logged if subject == f"{request.method} {path}"]
        assert details, path
        if path.endswith("/masked"):
            assert digest_of(request.body) in [detail["sha256"] for detail in details]
        elif path.endswith("/members"):
            assert json.loads(request.body)["secret"] not in str(details)
        elif request.body:
            sent = json.loads(request.body)
            (sent.get("work") or {}).pop("progress", None)
            (sent.get("bookmark") or {}).pop("last_site", None)
            assert any(sent.items() <= detail.items() for detail in details), sent


@pytest.mark.parametrize("name", ["hub", "site"])
def test_a_node_connects_only_to_its_hub_broker_and_database(undisturbed, name):
    calls = undisturbed.calls[name]
    reached = set(re.findall(r'sin6?_port=htons\((\d+)\)[^}]*?"([^"]*)"', calls))

    assert len(reached) >= 3
    assert reached <= {(str(port), "127.0.0.1") for port in undisturbed.allowed[name]}


def test_a_disturbed_run_finishes_by_itself_with_the_same_weights(undisturbed):
    assert FAULT.play(undisturbed.running)[0] == undisturbed.weights
