"""Which version a node serves: by its own trial, or by an admin's hand."""

import io
import json
import os
import time
import zipfile

import pytest

from app.core.blobs import digest_of
from app.models.version import ModelVersion
from app.operations import pruning
from app.site.tables import Consent
from app.studies.tables import Image, Prediction, Study
from tests.support import films, scripted_hub
from tests.support.classifiers import version_of
from tests.support.nodes import client_of, import_folder, predict, problem_of
from tests.support.scripted_hub import ScriptedHub, tally


def served(client):
    return client.get("/api/models/served").json()["id"]


@pytest.fixture
def three_versions(hub):
    """Two that passed, and one that was held back."""
    site = hub.add_site("North")
    hub.start(rounds=3, input_size=64)
    results = [(tally(), None), (tally(), tally()), (tally(false_alarms=3), tally())]
    return [hub.play_round(site, *each)["version"] for each in results]


def test_a_run_from_an_earlier_version_is_held_to_the_limit_by_that_versions_size(hub, tmp_path):
    site = hub.add_site("North")
    hub.start(input_size=96)
    large = hub.play_round(site, tally())["version"]
    hub.start(input_size=64)
    assert hub.play_round(site, tally(), tally())["served"]
    import_folder(hub.node, films.write_hospital(tmp_path / "films", 10, 0, films_each=1))
    with hub.node.transaction() as session:
        Consent.of(session).max_input_size = 64

    refused = hub.admin.post("/api/runs", json={"from_version": large})
    assert problem_of(refused) == (409, "over_limit")


def test_rollback_pin_and_unpin(hub, three_versions):
    first, second, held = three_versions
    study = predict(hub.admin, films.film()).json()["id"]
    assert problem_of(hub.admin.put("/api/pin", json={"version": held})) == (409, "held_back")

    assert hub.admin.post("/api/rollback").json()["id"] == first
    hub.step()
    assert predict(hub.admin, films.film()).json()["model_version"] == first
    assert problem_of(hub.admin.post("/api/rollback")) == (409, "no_earlier_version")
    assert hub.add_site("South").check_in()["promoted"]["id"] == second
    assert hub.start(start="served")["base_version"] == first

    hub.admin.delete("/api/pin").raise_for_status()
    hub.step()
    predictions = hub.admin.get(f"/api/studies/{study}").json()["predictions"]
    assert served(hub.admin) == second
    assert [each["model_version"] for each in predictions] == [first, second]


def test_lineage_export_and_training_from_an_earlier_version(hub, three_versions):
    first, second, held = three_versions
    stories = hub.admin.get("/api/lineage").json()
    assert [(each["id"], each["parent"], each["standing"]) for each in stories] == [
        (held, second, "held_back"),
        (second, first, "serving"),
        (first, None, "passed"),
    ]
    page = hub.admin.get(f"/models/{held}").text
    assert all(text in page for text in ("below the served version", "North", f"/models/{first}"))

    with zipfile.ZipFile(
        io.BytesIO(hub.admin.get(f"/api/models/{first}/export").content)
    ) as export:
        version = json.loads(export.read("version.json"))
        assert digest_of(export.read("weights.safetensors")) == version["weights"]
    assert ModelVersion.model_validate(version).id == first

    hub.start(start="served", from_version=first)
    assert hub.stored_round(4).base_weights == version["weights"]


def promote(node, name):
    return scripted_hub.promote(node, version_of(node, name))


def test_a_rollback_skips_a_version_that_was_rolled_back_from(node, admin):
    good, _bad = promote(node, "good"), promote(node, "bad")
    admin.post("/api/rollback")
    admin.delete("/api/pin")
    promote(node, "next")

    assert admin.post("/api/rollback").json()["id"] == good


def test_fine_tuning_on_fifty_images_does_not_displace_the_shipped_model(serving_node):
    """Even if a large hospital validates it, and it happens to score a little better there."""
    hub = ScriptedHub(serving_node)
    shipped = hub.admin.get("/api/models/served").json()
    small, large = hub.add_site("Small", can_validate=False), hub.add_site("Large", can_train=False)
    hub.start(start="served")
    small.send_update(1, examples=50).raise_for_status()
    hub.step()
    large.send_scores(1, tally(500), tally(500, missed=1)).raise_for_status()

    assert hub.step()["outcome"] == "Replacing a version takes 200 training images, and it had 50."
    assert served(hub.admin) == shipped["id"]


def test_pruning_bounds_the_weights_but_keeps_what_is_needed(serving_node):
    node, admin = serving_node, client_of(serving_node, "admin")
    shipped, versions = served(admin), [promote(node, f"version {n}") for n in range(9)]
    with node.transaction() as session:
        image = Image(id="a", digest="a", pixel_digest="a", file_name="a")
        session.add(Study(id="a", file_name="a", images=[image]))
        session.flush()
        scored = {"file_name": "a", "threshold": 0.5, "requested_by": "a test"}
        session.add(Prediction(image_id="a", model_version=versions[1], **scored))
    unserved = [node.weights.add(f"held back {n}".encode()) for n in range(4)]
    for age, digest in enumerate(unserved, start=1):
        os.utime(node.weights.path(digest), (time.time() + age,) * 2)
    pruning.prune(node)

    kept = {story["id"] for story in admin.get("/api/lineage").json() if story["has_weights"]}
    assert kept == {shipped, versions[1], *versions[-5:]}
    assert [digest in node.weights for digest in unserved] == [False, True, True, True]
    assert problem_of(admin.put("/api/pin", json={"version": versions[0]})) == (409, "no_weights")
    assert admin.get(f"/api/models/{versions[0]}").status_code == 200


def test_a_node_on_another_database_prunes_nothing_in_the_home(make_node, new_postgres_database):
    node = make_node()
    pruning.prune(node)
    digests = [node.weights.add(bytes([n])) for n in range(6)]
    pruning.prune(make_node(database_url=new_postgres_database()))

    assert all(digest in node.weights for digest in digests)


def test_half_written_films_are_swept_once_they_are_old(node):
    old, fresh = node.images.folder / "ab" / "old.part", node.image_cache / "fresh.part"
    for part in (old, fresh):
        part.parent.mkdir(parents=True)
        part.touch()
    os.utime(old, (0, 0))
    pruning.discard_abandoned(node)

    assert (old.exists(), fresh.exists()) == (False, True)
