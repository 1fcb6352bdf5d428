import csv
import io
from datetime import timedelta
from urllib.parse import quote

import pytest
from sqlalchemy import update

from app.core.database import now
from app.models import registry
from app.studies.tables import Prediction
from app.studies.worklist import Worklist
from tests.support import films
from tests.support.classifiers import answer_with
from tests.support.nodes import import_folder, label, predict


@pytest.fixture
def node(make_node, database_url):
    return make_node(database_url=database_url, shipped_model=True)


@pytest.fixture
def read(node, admin):
    """Sends a film that the model gives `probability`, or refuses if that is None."""

    def read(seed, probability, **fields):
        answer_with(node, probability or 0.5)
        age = 0.2 if probability is None else 3
        return predict(admin, films.film(seed=seed), age_years=age, **fields).json()["id"]

    return read


def listed(admin, search="", **filters):
    page = admin.get("/api/studies", params=filters, headers={"X-Search": quote(search)}).json()
    return [study["id"] for study in page["studies"]]


def test_pneumonia_comes_first_then_the_unscored_then_the_negatives(admin, read):
    clear, unscored, likely, near, sure = map(read, range(5), [0.001, None, 0.95, 0.02, 0.99])

    assert listed(admin) == [sure, likely, unscored, near, clear]
    assert listed(admin, limit=2, offset=2) == [unscored, near]
    page = admin.get(f"/studies/{unscored}").text
    assert f'data-previous="/studies/{likely}" data-next="/studies/{near}"' in page


def test_the_same_picture_is_one_study_and_takes_its_place_by_its_latest_reading(admin, read):
    first, other = read(1, 0.99), read(2, 0.98)
    again = predict(admin, films.encode(films.pixels(seed=1), "BMP"), age_years=0.2).json()["id"]

    assert again == first
    assert listed(admin) == [other, first]
    assert len(admin.get(f"/api/studies/{first}").json()["predictions"]) == 2


def test_filters_and_search(node, admin, read, tmp_path):
    import_folder(node, films.write_hospital(tmp_path / "films", 1, 0, films_each=1))
    right, wrong = read(1, 0.99, name="ward_1.png"), read(2, 0.98, patient="ÅS-100%")
    waiting = read(3, 0.01, name="wardA1.png")
    label(admin, right, "pneumonia")
    label(admin, wrong, "normal")

    assert listed(admin, review="open") == listed(admin, result="normal") == [waiting]
    assert listed(admin, review="labelled") == [right, wrong]
    assert (
        listed(admin, review="corrected") == listed(admin, "ås-") == listed(admin, "%") == [wrong]
    )
    assert listed(admin, "PNG d_1") == [right]
    assert listed(admin, "person") == listed(admin, result="unread") != []
    today = now().date()
    assert [len(listed(admin, since=str(day))) for day in (today, today + timedelta(1))] == [3, 0]


def test_the_export_is_whole_and_holds_no_formula(admin, read):
    names = ["=HYPERLINK(1).png", " @SUM(1).png", "a;-2+3.png", "Zoë, plain.png"]
    for seed, name in enumerate(names):
        study = read(seed, 0.99 - seed / 100, name=name, patient=f"+{seed}")
    label(admin, study, "normal")
    rows = list(
        csv.DictReader(io.StringIO(admin.get("/api/studies.csv").content.decode("utf-8-sig")))
    )

    safe = ["'=HYPERLINK(1).png", "' @SUM(1).png", "a;'-2+3.png", "Zoë, plain.png"]
    assert [row["file_name"] for row in rows] == safe
    last = [rows[-1][name] for name in ("patient_id", "label", "labelled_by")]
    assert last == ["'+3", "normal", "admin program"]
    assert float(rows[-1]["probability"]) == pytest.approx(0.96)


def test_the_export_takes_each_studys_key_image(node, admin):
    def send(uid, seed, probability, view):
        answer_with(node, probability)
        tags = {"StudyInstanceUID": uid, "ViewPosition": view, "PatientAge": "003Y"}
        predict(admin, films.dicom(films.pixels(seed=seed), PatientID="p1", **tags))

    for seed, (probability, view) in enumerate([(0.5, "LL"), (0.01, "PA")]):
        send("2.25.1", seed, probability, view)
    for seed, probability in enumerate([0.01, 0.99, 0.98], 2):
        send("2.25.2", seed, probability, "AP")
    send("2.25.3", 5, 0.5, "LL")
    rows = list(csv.DictReader(io.StringIO(admin.get("/api/studies.csv").text)))

    with node.transaction() as session:
        images = [study.key_image for study in Worklist().page(session, 10)]
        expected = [(i.view, i.exclusion, str(i.prediction.score or "")) for i in images]
    assert [(row["view"], row["exclusion"], row["score"]) for row in rows] == expected
    assert [row["view"] for row in rows] == ["AP", "LL", "PA"]


def test_monitoring_counts_each_study_once_for_each_version(node, admin, read, tmp_path):
    verdicts = {0.99: "pneumonia", 0.98: "normal", 0.01: "pneumonia", 0.02: "other", None: "normal"}
    for seed, (probability, verdict) in enumerate(verdicts.items()):
        read(seed, 0.55)
        label(admin, read(seed, probability), verdict)
    with node.transaction() as session:
        session.execute(update(Prediction).values(made_at=now() - timedelta(70)))
        old = registry.served(session)
        new = type(old).model_validate(old.model_dump() | {"origin": "A later round"})
        registry.serve(session, new, "A test wants it.")
    read(1, 0.01)
    import_folder(node, films.write_hospital(tmp_path / "films", 1, 0, films_each=1))
    answer_with(node, 0.5)
    predict(admin, next(tmp_path.glob("films/*/*")).read_bytes())
    figures = admin.get("/api/monitoring").json()

    assert figures["by_version"][old.id] == {
        "studies": 5,
        "refused": 1,
        "flagged": 2,
        "scores": [2, *[0] * 8, 2],
        "reviewed": 3,
        "missed": 1,
        "false_alarms": 1,
        "agreement": pytest.approx(1 / 3),
        "blind": 0,
        "blind_agreed": 0,
        "blind_agreement": None,
    }
    later = figures["by_version"][new.id]
    assert (later["studies"], later["reviewed"], later["agreement"]) == (2, 1, 1)
    assert (figures["period_days"], [*figures["by_period"].values()][1]) == (7, later)
    assert "33.3%" in admin.get("/monitoring").text


def test_monitoring_names_the_machine_that_has_drifted(node, admin):
    def send(machine, probability, first):
        answer_with(node, probability)
        for seed in range(first, first + 8):
            predict(admin, films.dicom(films.pixels(seed=seed), StationName=machine))

    send("steady", 0.01, 0)
    send("drifting", 0.01, 10)
    with node.transaction() as session:
        session.execute(update(Prediction).values(made_at=now() - timedelta(20)))
    send("steady", 0.01, 20)
    send("drifting", 0.99, 30)
    machines = admin.get("/api/monitoring").json()["by_machine"]

    assert {name: each["drifted"] for name, each in machines.items()} == {
        "steady": [],
        "drifting": ["flagged"],
    }
