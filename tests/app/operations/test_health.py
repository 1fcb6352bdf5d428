"""The doctor, the metrics and the log."""

import errno
import json
import logging
import os
import shutil
from types import SimpleNamespace
from unittest.mock import ANY

import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.core import logs
from app.operations import doctor
from benchmarks.rig.processes import free_port
from tests.support import films
from tests.support.nodes import client_of, predict, problem_of


@pytest.fixture
def examine(tmp_path, monkeypatch):
    def run(**settings):
        for name, value in {"home": tmp_path, "shipped_model": 0, **settings}.items():
            monkeypatch.setenv(f"PNEUMOFED_{name.upper()}", str(value))
        return {each.check: f"{each.health} {each.detail}" for each in doctor.examine()}

    return run


def test_the_doctor_names_what_a_stopped_and_empty_node_lacks(examine, redis_url):
    found = examine(broker_url=redis_url)

    assert found["broker"] == "ok redis answers."
    assert found["server"].startswith("FAULT It is not running")
    assert found["worker"].startswith("FAULT None is running")
    assert "Too little data. Training needs 10 more patients" in found["data"]


def test_the_doctor_names_the_broker_the_disk_and_the_gpu(examine, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000_000))
    (driver := tmp_path / "nvidia-smi").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(driver.parent), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    found = examine(broker_url=f"redis://:hunter2@127.0.0.1:{free_port()}")

    assert found["broker"].startswith("FAULT")
    assert "Connection refused" in found["broker"]
    assert "hunter2" not in found["broker"]
    assert found["disk"].startswith("FAULT 0.1 GB is free")
    assert found["gpu"].startswith("FAULT There is an NVIDIA GPU.")
    assert "CUDA" in found["gpu"]


def test_the_doctor_names_a_database_that_is_down(examine):
    found = examine(database_url=f"postgresql://nobody@127.0.0.1:{free_port()}/none")

    assert found["database"].startswith("FAULT It cannot be opened")


def test_metrics_count_requests_by_route_and_name_no_study(make_node, database_url):
    node = make_node(shipped_model=True, database_url=database_url)
    admin = client_of(node, "admin")
    answer = predict(admin, films.film()).json()
    admin.get(f"/api/studies/{answer['id']}")
    admin.get("/no/such/page")
    text = admin.get("/metrics").text
    samples = {
        (sample.name.removeprefix("pneumofed_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }

    assert samples["request_seconds_count", "POST /predict", "200"] == 1
    assert samples["request_seconds_count", "GET /api/studies/{study_id}", "200"] == 1
    assert samples["request_seconds_count", "other", "404"] == 1
    assert (
        samples["studies", answer["label"]] == samples["served_model", answer["model_version"]] == 1
    )
    assert (samples["worker_up",], samples["sites", "offline"]) == (0, 1)
    assert answer["id"] not in text


def test_a_log_line_is_json_with_the_events_fields(admin, caplog):
    with caplog.at_level(logging.INFO, "app"):
        admin.post("/api/tokens", json={"name": 'a "quoted" name', "role": "metrics"})
    line = json.loads(logs.json_lines().format(caplog.records[-1]))

    assert (line["level"], line["action"]) == ("info", "issued token")
    assert (line["subject"], line["detail"]) == ('a "quoted" name', {"role": "metrics", "as": ANY})


def test_a_full_disk_refuses_the_study_and_acknowledges_nothing(serving_node, monkeypatch):
    def no_space(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    admin = client_of(serving_node, "admin")
    monkeypatch.setattr("os.fsync", no_space)

    assert problem_of(predict(admin, films.film())) == (507, "disk_full")
    assert admin.get("/api/studies").json()["total"] == 0
    assert not list(serving_node.images.folder.rglob("*.part"))
