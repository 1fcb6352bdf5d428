"""A large JPEG 2000 is scored before its copies in other formats are known."""

import io

import pytest
from PIL import Image

from app.studies import matching
from tests.support import films
from tests.support.nodes import client_of, label, predict

PIXELS = films.large_pixels()


@pytest.fixture
def admin(serving_node):
    return client_of(serving_node, "admin")


def send(admin, compressed, **tags):
    content = films.as_jpeg_2000(PIXELS, **tags) if compressed else films.dicom(PIXELS, **tags)
    return predict(admin, content).json()


def get(admin, answer):
    return admin.get(f"/api/studies/{answer['id']}").json()


def exclusions(study):
    return sorted(str(image["exclusion"]) for image in study["images"])


@pytest.mark.parametrize("first", [True, False])
def test_copies_get_one_probability_and_become_one_study_that_trains_once(admin, first):
    answers = send(admin, first, PatientID="4471"), send(admin, not first)
    assert answers[0]["probability"] == answers[1]["probability"]
    study = label(admin, answers[not first]["id"], "normal")

    assert get(admin, answers[0]) == get(admin, answers[1]) == study
    assert (study["patient_id"], study["reopened"]) == ("4471", False)
    assert (exclusions(study), study["exclusion"]) == (["None", "copy"], None)
    for compressed in (True, False):
        again = get(admin, send(admin, compressed))
        assert (again["id"], exclusions(again)) == (study["id"], ["None", "copy"])


def test_a_copy_under_another_patient_stops_both_from_training(serving_node, admin):
    plain = send(admin, False, PatientID="a")
    label(admin, plain["id"], "normal")
    compressed = send(admin, True, PatientID="b")
    matching.match_all(serving_node)

    assert get(admin, plain)["exclusion"] == get(admin, compressed)["exclusion"] == "two_patients"


def test_the_same_stream_is_known_at_once(serving_node, admin):
    first, again = send(admin, True, PatientID="a"), send(admin, True, PatientID="a", StudyID="2")
    other = send(admin, True, PatientID="b")

    assert first["id"] == again["id"] != other["id"]
    assert get(admin, other)["two_patients"]


def test_a_view_that_rules_the_pixels_out_does_so_in_any_format(admin):
    send(admin, False, ViewPosition="LL")

    study = label(admin, send(admin, True)["id"], "normal")
    assert exclusions(study) == ["not_frontal_chest"] * 2


def test_the_preview_is_small_the_film_whole_and_neither_outlasts_it(serving_node, admin):
    larger = films.as_jpeg_2000(PIXELS.repeat(2, 0).repeat(2, 1))
    address = f"/api/studies/{predict(admin, larger).json()['id']}"

    def size_of(part):
        return Image.open(io.BytesIO(admin.get(f"{address}/{part}").content)).size

    admin.post(f"{address}/preview").raise_for_status()
    assert "viewed study" not in admin.get("/api/audit").text
    assert [size_of(e) for e in ("preview", "image", "image?side=100")] == [
        (1351, 1397),
        (2702, 2794),
        (97, 100),
    ]
    assert "viewed study" in admin.get("/api/audit").text
    admin.delete(address)
    assert not any(each.is_file() for each in serving_node.image_cache.rglob("*"))
