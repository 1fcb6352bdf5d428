"""When the quick networks' word is taken, and what a node does with more films than it can read."""

import gc
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.models import networks, registry, serving
from app.studies import prediction_routes
from ml import folders, imaging
from ml.calibration import Calibration
from ml.refusals import OutOfScope
from tests.support import films
from tests.support.nodes import client_of, predict, problem_of


@pytest.fixture(autouse=True)
def _with_nothing_proven(monkeypatch):
    monkeypatch.setattr(serving, "_agreements", Counter())
    monkeypatch.setattr(serving, "_distrusted", set())


def test_a_version_that_is_far_off_in_8_bits_is_served_in_fp32(serving_node, monkeypatch):
    monkeypatch.setattr(serving, "PROVING_FILMS", 1)
    monkeypatch.setattr(networks, "quick", lambda *_: lambda _pixels: np.array(-40.0))
    client = client_of(serving_node, "radiologist")
    first, second = (predict(client, films.film()).json()["probability"] for _ in "12")

    assert first == second > 1e-9


def test_a_film_gets_the_same_answer_while_a_version_is_proven_and_after(serving_node, monkeypatch):
    with serving_node.transaction() as session:
        version = registry.require_served(session)
    exact = networks.exact_log_odds(serving_node, version)
    monkeypatch.setattr(serving, "PROVING_FILMS", 1)
    monkeypatch.setattr(networks, "quick", lambda *_: lambda pixels: np.array(exact(pixels) + 0.1))
    client = client_of(serving_node, "radiologist")
    while_proving, after = (predict(client, films.film()).json() for _ in "12")

    assert while_proving == after
    assert serving._agreements == {version.id: 1}


def test_a_refused_picture_does_not_count_against_the_quick_network(serving_node, monkeypatch):
    monkeypatch.setattr(networks, "quick", lambda *_: lambda _pixels: np.array(-40.0))
    refused = predict(client_of(serving_node, "radiologist"), films.film(), age_years=70)

    assert problem_of(refused) == (422, "out_of_scope")
    assert not serving._distrusted


@given(
    st.builds(Calibration, st.floats(0.1, 8), st.floats(-8, 8), st.floats(-12, 12)),
    st.floats(-15, 15),
    st.floats(-serving.LOG_ODDS_DOUBT, serving.LOG_ODDS_DOUBT),
)
def test_a_quick_score_stands_only_where_its_error_cannot_matter(calibration, quick, error):
    if serving._is_beyond_doubt(quick, calibration):
        assert (quick >= calibration.cut) == (quick + error >= calibration.cut)
        assert abs(np.diff(calibration.probability([quick, quick + error]))[0]) < 0.03


@pytest.mark.parametrize(("offset", "is_rescored"), [(0.1, True), (9, False)])
def test_a_close_call_is_decided_in_fp32(serving_node, monkeypatch, offset, is_rescored):
    with serving_node.transaction() as session:
        version = registry.require_served(session)
    monkeypatch.setattr(serving, "PROVING_FILMS", 0)
    estimate = np.array(version.calibration.cut + offset)
    monkeypatch.setattr(networks, "quick", lambda *_: lambda _pixels: estimate)
    film = imaging.decode(films.film())
    exact = networks.exact_log_odds(serving_node, version)(imaging.network_input(film, 224))

    expected = version.calibration.probability(exact if is_rescored else estimate)
    assert serving.probability(serving_node, version, film) == expected


def test_real_films_get_what_fp32_gives_them(make_node, real_images, monkeypatch):
    node = make_node(shipped_model=True, scope_check=True)
    files = folders.files_under(real_images / "kermany-224" / "train")[::130]
    files += folders.files_under(real_images / "nih-adult-224" / "images")[::80]
    with node.transaction() as session:
        version = registry.require_served(session)

    def outcome(file):
        try:
            return serving.probability(node, version, imaging.decode(file.read_bytes()))
        except OutOfScope as refusal:
            return str(refusal)

    monkeypatch.setattr(serving, "PROVING_FILMS", 0)
    served = list(map(outcome, files))
    monkeypatch.setattr("ml.hardware.has_openvino", lambda: False)
    assert served == [pytest.approx(outcome(file), abs=0.03) for file in files]


@pytest.mark.parametrize("content", [films.film()[:-200], films.film()], ids=["damaged", "refused"])
def test_a_refused_upload_leaves_memory_at_once(serving_node, monkeypatch, content):
    freed = threading.Event()

    class Watched(bytes):
        def __del__(self):
            freed.set()

    monkeypatch.setattr(imaging, "read_within_limit", lambda _file: Watched(content))
    client = client_of(serving_node, "radiologist")
    gc.disable()  # It counts objects, not bytes, so it may not come until gigabytes wait for it.
    try:
        assert predict(client, content, age_years=70).status_code == 422
        assert freed.wait(10)
    finally:
        gc.enable()


def test_past_its_queue_a_node_says_when_to_try_again_and_then_recovers(serving_node, monkeypatch):
    client = client_of(serving_node, "radiologist")
    monkeypatch.setattr(prediction_routes._queue, "_most", 1)
    with prediction_routes._queue:
        refused = predict(client, films.film())
        assert client.get("/api/studies").json()["total"] == 0

    assert (problem_of(refused), refused.headers["Retry-After"]) == ((503, "overloaded"), "1")
    assert [predict(client, each).status_code for each in (b"junk", films.film())] == [422, 200]
