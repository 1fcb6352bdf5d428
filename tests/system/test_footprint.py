"""What a node's processes load, and that the worker lets go of it."""

import os
import subprocess
import sys

import psutil
import pytest

from app.jobs import leases
from app.jobs.heartbeat import has_worker
from app.jobs.tables import JobKind, Slot
from benchmarks.rig.processes import wait_for
from tests.support import films
from tests.support.nodes import import_folder
from worker import renewal

SLOW_TO_LOAD = {"alembic", "bs4", "dp_accounting", "highdicom", "matplotlib", "openpyxl", "torch"}


def loaded_by(code, home):
    script = f"import sys; {code}; print(*sys.modules)"
    environment = os.environ | {"PNEUMOFED_HOME": str(home)}
    return set(
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    )


def test_the_api_the_worker_and_the_doctor_start_without_what_they_seldom_need(node):
    imports = "import app.server.serve, worker.lifetime, app.operations.doctor as doctor"

    assert loaded_by(f"{imports}; list(doctor.examine())", node.home) & SLOW_TO_LOAD == set()


def test_predict_loads_nothing_of_the_server(serving_node, tmp_path):
    (film := tmp_path / "film.png").write_bytes(films.film())
    command = f"from app.cli import cli; cli(['predict', {str(film)!r}], standalone_mode=False)"
    unwanted = SLOW_TO_LOAD | {"celery", "fastapi", "httpx", "pydicom", "pynetdicom"}

    assert loaded_by(command, serving_node.home) & unwanted == set()


def test_the_worker_starts_afresh_only_once_it_has_worked_and_nothing_is_left_to_do(node):
    activity = renewal.Activity()
    assert not renewal.is_due(node, activity, quiet_seconds=0)
    with activity.task():
        with activity.task():
            pass
        assert not renewal.is_due(node, activity, quiet_seconds=0)
    assert not renewal.is_due(node, activity, quiet_seconds=3600)
    assert renewal.is_due(node, activity, quiet_seconds=0)

    with node.transaction() as session:
        leases.want(session, Slot.REPORT, JobKind.MEASURE, 0, {})
    assert not renewal.is_due(node, activity, quiet_seconds=0)


def test_the_worker_stays_as_it_is_while_a_round_waits_for_other_sites(hub):
    activity = renewal.Activity()
    hub.add_site("North")
    with activity.task():
        hub.start()

    assert not renewal.is_due(hub.node, activity, quiet_seconds=0)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads a process's memory map")
def test_only_the_worker_holds_pytorch_and_only_until_the_run_is_over(live_node, tmp_path):
    def holds_pytorch(process):
        return any("libtorch" in each.path for each in process.memory_maps())

    live = live_node(shipped_model=False).start()
    import_folder(live.node, films.write_hospital(tmp_path / "films", 10, 10, films_each=1))
    live.ready()
    wait_for(lambda: has_worker(live.node))
    api = psutil.Process(live.process.pid)
    [worker] = api.children()
    assert not holds_pytorch(worker)

    def run():
        recipe = {"start": "scratch", "rounds": 1, "input_size": 64, "frozen_stages": 3}
        wait_for(lambda: live.get("/api/sites")[0]["can_train"])
        live.api.post("/api/runs", json=recipe).raise_for_status()
        wait_for(lambda: live.get("/api/runs")[-1]["ending"])
        assert len(live.get("/api/rounds")[-1]["updates"]) == 1

    run()
    assert (holds_pytorch(api), holds_pytorch(worker)) == (False, True)
    wait_for(lambda: not holds_pytorch(worker))
    assert (api.children(), has_worker(live.node)) == ([worker], True)

    run()
    live.process.kill()  # The fresh worker must still follow its parent.
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
