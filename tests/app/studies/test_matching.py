"""A large DICOM is scored before its copies as pictures are known."""

import errno
import io
from unittest.mock import Mock

import pytest
from PIL import Image

from app.accounts.roles import COMMAND_LINE
from app.operations import erasing
from app.studies import archive, erasures, held_out_images, matching, shadow
from app.studies.erasures import ErasureList
from ml.imaging import decoding, film_cache, memory
from tests.support import films
from tests.support.nodes import client_of, import_folder, label, predict

PIXELS = films.large_pixels()


@pytest.fixture
def admin(serving_node):
    return client_of(serving_node, "admin")


def send_dicom(admin, **tags):
    return predict(admin, films.as_jpeg_2000(PIXELS, **tags)).json()


def send_png(admin, **fields):
    picture = decoding.decode(films.dicom(PIXELS)).picture
    return predict(admin, films.encode(picture, compress_level=1), **fields).json()


def get(admin, answer):
    return admin.get(f"/api/studies/{answer['id']}").json()


def exclusions(study):
    return sorted(str(image["exclusion"]) for image in study["images"])


@pytest.mark.parametrize("png_first", [True, False])
def test_copies_become_one_study_that_trains_once(admin, png_first):
    png = send_png(admin) if png_first else None
    dicom, png = send_dicom(admin, PatientID="4471"), png or send_png(admin)
    study = label(admin, dicom["id"], "normal")

    assert get(admin, dicom) == get(admin, png) == study
    assert (study["patient_id"], study["reopened"]) == ("4471", False)
    assert (exclusions(study), study["exclusion"]) == (["None", "copy"], None)
    for send in (send_dicom, send_png):
        again = get(admin, send(admin))
        assert (again["id"], exclusions(again)) == (study["id"], ["None", "copy"])


def test_a_copy_under_another_patient_stops_both_from_training(serving_node, admin):
    png = send_png(admin, patient="a")
    label(admin, png["id"], "normal")
    dicom = send_dicom(admin, PatientID="b")
    matching.match_all(serving_node)

    assert get(admin, png)["exclusion"] == get(admin, dicom)["exclusion"] == "two_patients"


def test_another_transfer_syntax_is_known_at_once_and_scores_the_same(admin):
    first = send_dicom(admin, PatientID="a")
    assert predict(admin, films.dicom(PIXELS, PatientID="a")).json() == first
    assert get(admin, send_dicom(admin, PatientID="b"))["two_patients"]

    marked = PIXELS.copy()
    marked[700, 700] += 200
    assert predict(admin, films.dicom(marked, PatientID="a")).json()["id"] != first["id"]


def test_an_import_finds_the_film_that_was_scored(serving_node, admin, tmp_path):
    scored = send_dicom(admin, PatientID="a")
    (tmp_path / "films" / "NORMAL").mkdir(parents=True)
    (tmp_path / "films" / "NORMAL" / "a.dcm").write_bytes(films.dicom(PIXELS, PatientID="a"))
    import_folder(serving_node, tmp_path / "films")

    assert (get(admin, scored)["verdict"], exclusions(get(admin, scored))) == ("normal", ["None"])


def test_a_view_that_rules_the_pixels_out_does_so_in_any_format(admin):
    lateral = send_dicom(admin, ViewPosition="LL")
    send_png(admin)

    assert exclusions(label(admin, lateral["id"], "normal")) == ["not_frontal_chest"] * 2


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


def test_an_import_that_finds_a_scored_film_joins_its_copies_too(serving_node, admin, tmp_path):
    png = send_png(admin)
    label(admin, png["id"], "normal")
    send_dicom(admin, PatientID="a")
    (tmp_path / "films" / "NORMAL").mkdir(parents=True)
    (tmp_path / "films" / "NORMAL" / "a.dcm").write_bytes(films.dicom(PIXELS, PatientID="a"))
    import_folder(serving_node, tmp_path / "films")

    assert exclusions(get(admin, png)) == ["None", "copy"]


def test_a_test_image_holds_out_the_dicom_that_it_was_drawn_from(serving_node, admin):
    dicom = send_dicom(admin, PatientID="a")
    picture = films.encode(decoding.decode(films.dicom(PIXELS)).picture, compress_level=1)

    assert "now kept out" in held_out_images.keep_out_copies(serving_node, picture, COMMAND_LINE)
    assert label(admin, dicom["id"], "normal")["exclusion"] is not None


def test_an_erasure_takes_a_copy_that_came_without_an_id(serving_node, admin):
    send_dicom(admin, PatientID="a")
    png = send_png(admin)

    assert erasing.erase(serving_node, erasing.Patient(patient="a"), "test").studies[0].files == 2
    assert admin.get(f"/api/studies/{png['id']}").status_code == 404


def test_a_copy_is_scored_again_with_the_age_that_it_learns(serving_node, admin):
    png = send_png(admin)
    send_dicom(admin, PatientAge="003Y")
    matching.match_all(serving_node)

    with serving_node.transaction() as session:
        images = archive.get(session, png["id"]).images
        assert {(e.is_dicom, e.is_copy, e.latest.age_years) for e in images} == {
            (True, False, 3),
            (False, True, 3),
        }


def test_a_copy_of_a_labelled_film_is_not_left_hidden(serving_node, admin):
    shadow.switch(serving_node, True, "test")
    png = send_png(admin)
    label(admin, png["id"], "normal")
    send_dicom(admin)
    matching.match_all(serving_node)

    with serving_node.transaction() as session:
        assert [e.is_hidden for e in archive.get(session, png["id"]).images] == [False, False]


def test_a_stored_film_opens_without_room_in_memory_or_on_disk(serving_node, admin, monkeypatch):
    address = f"/api/studies/{send_dicom(admin)['id']}"
    monkeypatch.setattr(memory, "FOR_PIXELS", 1000)
    monkeypatch.setattr(film_cache, "write_part", Mock(side_effect=OSError(errno.ENOSPC, "")))

    assert send_dicom(admin)["code"] == "too_large"
    for part in ("preview", "image"):
        assert admin.get(f"{address}/{part}").status_code == 200
    assert admin.post(f"{address}/preview").is_success


def test_an_erasure_that_a_restore_catches_up_on_takes_the_copy_too(serving_node, admin, make_node):
    later = make_node("later")
    erasing.erase(later, erasing.Patient(patient="a", even_if_absent=True), "test")
    send_dicom(admin, PatientID="a")
    send_png(admin)
    erasures.save(serving_node, ErasureList.parse(later.erasures.read_bytes()).erasures)

    assert erasing.catch_up(serving_node) == 1
    assert admin.get("/api/studies?review=all").json()["total"] == 0
