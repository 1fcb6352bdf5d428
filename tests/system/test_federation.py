"""Real nodes, each with its own API process, Celery worker, database and broker."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from app.jobs import leases
from app.jobs.tables import Slot
from benchmarks.rig.processes import wait_for
from ml.labels import Label
from tests.support import films
from tests.support.nodes import import_folder, serve_a_useless_model

RECIPE = ["--start=scratch", "--size=64", "--epochs=2", "--batch-size=4", "--learning-rate=3e-4"]


def predict(live, label):
    return live.api.post("/predict", files={"file": films.film(label, seed=12345)})


def keep_predicting(live, stop):
    responses = []
    while not stop.wait(1):
        responses.append(predict(live, Label.NORMAL))
    return [*responses, predict(live, Label.NORMAL)]  # The new version may be a moment old.


def site_job(live):
    with live.node.transaction() as session:
        return leases.current(session, Slot.SITE)


def test_three_hospitals_train_and_the_new_version_takes_over_everywhere(live_node, tmp_path):
    hub, north, south = nodes = [live_node(n, shipped_model=False) for n in "abc"]
    [old_version] = {serve_a_useless_model(live.node) for live in nodes}
    for index, live in enumerate(nodes):
        live.start("--tls")
        folder = films.write_hospital(tmp_path / f"films{index}", 22 + index, first=1000 * index)
        import_folder(live.node, folder)
    for live in nodes:
        live.ready()
    north.run("join", hub.run("invite", "North").stdout, "--automatic")
    invited = hub.api.post("/api/invitations", json={"name": "South", "url": hub.url}).json()
    south.api.post("/api/hub", json={"invitation": invited["invitation"]}).raise_for_status()

    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        try:
            readers = [pool.submit(keep_predicting, live, stop) for live in nodes]
            assert hub.run("train", *RECIPE).stdout == "1\n"
            wait_for(lambda: site_job(north))
            assert site_job(south) is None
            assert south.run("train", "--wait").stdout == "1\n"

            [report] = south.get("/api/rounds")
            assert report["served"], report["outcome"]
            for live in nodes:
                wait_for(
                    lambda live=live: live.get("/api/models/served")["id"] == report["version"]
                )
                assert [predict(live, label).json()["label"] for label in Label] == list(Label)
        finally:
            stop.set()

    assert (report["state"], report["masked"]) == ("closed", True)
    sent = {update["site"]: update["examples"] for update in report["updates"]}
    assert sent == {"Hub hospital": 66, "North": 69, "South": 72}
    assert (report["validation"]["normal_cases"], report["baseline"]["auc"]) == (90, 0.5)
    for responses in (reader.result() for reader in readers):
        assert {response.status_code for response in responses} == {200}
        versions = [response.json()["model_version"] for response in responses]
        assert list(dict.fromkeys(versions)) == [old_version, report["version"]]

    assert "https://127.0.0.1" in south.run("doctor").stdout
    hub.stop()
    wait_for(lambda: "did not answer" in north.api.get("/training").text)
    assert predict(north, Label.PNEUMONIA).json()["label"] == "pneumonia"
    assert north.get("/api/rounds") == [report]

    assert "could not be told" in north.run("leave").stderr
    wait_for(lambda: north.get("/api/sites")[0]["can_train"])
    assert (north.get("/api/rounds"), north.get("/api/participation")["automatic"]) == ([], False)
    assert north.get("/api/models/served")["id"] == report["version"]


def test_the_demo_runs_a_federation_that_opens_again(live_node, tmp_path):
    films.write_hospital(tmp_path / "set" / "train", training=30, held_back=0, films_each=1)
    films.write_hospital(tmp_path / "set" / "test", 4, 0, first=900)
    options = ["--rounds", 1, "--size", 64, "--start", "scratch", "--exit"]
    done = live_node().run("demo", tmp_path / "set", *options)

    homes = re.findall(r"home +(\S+)", done.stdout)
    assert len(homes) == 3
    [report] = json.loads(live_node(homes[-1]).run("rounds", "--json").stdout)
    assert (report["state"], report["masked"]) == ("closed", True)
    assert [update["examples"] for update in report["updates"]] == [10, 10, 10]
