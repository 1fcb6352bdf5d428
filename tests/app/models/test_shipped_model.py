"""What the shipped version answers and refuses, with the scope check on as it is by default."""

import csv
import io
import json
import shutil
from collections import Counter

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

from app.core.settings import Settings
from ml import folders
from ml.labels import Label
from ml.patients import Split, patient_from_file_name, split_of
from tests.support.films import TURNED_OR_INVERTED, encode
from tests.support.nodes import client_of, label


@pytest.fixture
def admin(make_node):
    return client_of(make_node(shipped_model=True, scope_check=Settings().scope_check), "admin")


@pytest.fixture
def children(real_images):
    """Films of patients whom neither the model nor the guard was fitted on."""
    files = folders.files_under(real_images / "kermany-224" / "train")
    unseen = [f for f in files if split_of(patient_from_file_name(f.name)) == Split.VALIDATION]
    return {label: [f for f in unseen if folders.label_of(f) == label][::3][:40] for label in Label}


def answer(client, content, **fields):
    return client.post("/predict", files={"file": content}, data=fields).json()


def outcome(client, content, **fields):
    answered = answer(client, content, **fields)
    return answered.get("label") or answered["reason"]


def test_unseen_children_are_read(admin, children):
    for truth, files in children.items():
        assert [outcome(admin, file.read_bytes()) for file in files].count(truth) >= 36, truth


def test_an_original_and_its_small_copy_get_the_same_label(admin, real_images):
    originals = folders.files_under(real_images / "kermany-originals")
    copies = [
        real_images / "kermany-224/train" / file.parent.name / file.name for file in originals
    ]
    pairs = [
        (outcome(admin, original.read_bytes()), outcome(admin, copy.read_bytes()))
        for original, copy in zip(originals, copies, strict=True)
    ]

    assert len(pairs) == 100
    assert sum(first == second and first in set(Label) for first, second in pairs) >= 98


def test_every_encoding_of_one_film_gets_the_same_answer(admin, real_images):
    answers = {
        file.name: answer(admin, file.read_bytes())
        for file in (real_images / "same-film").iterdir()
    }
    reference = answers["reference.png"]["probability"]

    for name, each in answers.items():
        assert (each["label"], each["probability"]) == (
            "normal",
            pytest.approx(reference, abs=0.03),
        ), name


def test_a_dicoms_own_age_refuses_whatever_age_is_stated(admin, real_images):
    dataset, infant = pydicom.dcmread(real_images / "same-film" / "monochrome2.dcm"), io.BytesIO()
    dataset.PatientAge = "006M"
    dataset.save_as(infant)

    assert "this patient is 0.5" in answer(admin, infant.getvalue(), age_years=3)["detail"]


def test_a_film_that_is_refused_for_its_age_may_train(admin, children):
    refusal = answer(admin, children[Label.NORMAL][0].read_bytes(), age_years=0.2)

    assert refusal["reason"] == "population_not_validated"
    assert label(admin, refusal["id"], "normal")["exclusion"] is None


def test_adults_are_read_at_their_own_threshold(admin, real_images, children):
    folder = real_images / "rsna-224/train"
    rows = csv.DictReader((folder / "labels.csv").read_text().splitlines())
    unseen = [r for r in rows if split_of(r["patient"]) != Split.TRAINING and int(r["age"]) >= 18]
    child = answer(admin, children[Label.NORMAL][0].read_bytes())

    for truth in Label:
        own = [folder / "images" / r["file"] for r in unseen if r["label"] == truth][:40]
        answers = [answer(admin, file.read_bytes()) for file in own]
        assert [each.get("label") for each in answers].count(truth) >= 30
        assert child["threshold"] not in {each.get("threshold") for each in answers}


def test_films_of_other_hospitals_and_of_intensive_care_are_answered(admin, real_images):
    files = sorted((real_images / "hannover-224").rglob("*.jpg"))[::2]
    files += (real_images / "field-files").glob("frontal_*")
    outcomes = Counter(outcome(admin, file.read_bytes()) for file in files)

    assert outcomes["normal"] + outcomes["pneumonia"] >= 0.97 * len(files) > 60


def test_other_views_and_body_parts_are_refused_and_never_train(admin, real_images):
    files = [
        file
        for kind in ("lateral_", "other_ct", "xray_", "odd_chest_wrong_mono1")
        for file in (real_images / "field-files").glob(f"{kind}*")
    ]

    assert len(files) == 11
    ultrasound = (real_images / "field-files" / "other_us_palette_2frames.dcm").read_bytes()
    assert "several frames" in answer(admin, ultrasound)["detail"]
    for file in files:
        refusal = answer(admin, file.read_bytes())
        assert refusal["reason"] == "not_frontal_chest", file.name
        assert label(admin, refusal["id"], "normal")["exclusion"] == "not_frontal_chest"
        imported = admin.post("/api/data", files={"file": ("normal/a.png", file.read_bytes())})
        assert imported.json()["detail"].startswith("Not a frontal chest X-ray.")


@pytest.mark.parametrize(("spoil", "cause"), TURNED_OR_INVERTED)
def test_a_turned_or_inverted_film_is_refused_and_told_why(admin, children, spoil, cause):
    files = [file for label in Label for file in children[label][:10]]
    answers = [answer(admin, encode(spoil(Image.open(file)))) for file in files]

    assert {each["reason"] for each in answers} == {"not_frontal_chest"}
    assert sum(cause in each["detail"] for each in answers) >= 18


def test_noise_gradients_and_photographs_are_refused(admin):
    random = np.random.default_rng(0)
    grains = (random.integers(0, 256, (side, side), np.uint8) for side in (3, 8, 32, 256))
    pictures = [Image.fromarray(grain).resize((256, 256)) for grain in grains]
    pictures += [
        Image.linear_gradient("L"),
        Image.radial_gradient("L"),
        *load_sample_images().images,
    ]

    assert {outcome(admin, encode(picture)) for picture in pictures} == {"not_frontal_chest"}


def test_evaluate_counts_refusals_apart_and_stores_nothing(live_node, children, tmp_path):
    for truth, files in children.items():
        (tmp_path / "test" / truth).mkdir(parents=True)
        for file in files[:10]:
            shutil.copy(file, tmp_path / "test" / truth)
    ImageOps.invert(Image.open(files[0])).save(tmp_path / "test/normal/negative.png")
    (tmp_path / "test/normal/empty.png").touch()
    (tmp_path / "test/normal/link.png").symlink_to("nowhere")
    live = live_node(scope_check=True)
    report = json.loads(live.run("evaluate", tmp_path / "test", "--json").stdout)

    assert report["refused"] == {"not_frontal_chest": 1, "unreadable": 2}
    assert report["scored"] == sum(report["confusion"].values()) == 20
    accuracy = report["metrics"]["accuracy"]
    assert 0.5 < accuracy["low"] <= accuracy["value"] <= accuracy["high"]
    assert "Refused 3" in live.run("evaluate", tmp_path / "test").stdout
    assert not live.node.images.folder.exists()
