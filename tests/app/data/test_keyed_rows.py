"""Tables that name studies by accession number or UID."""

import json

import pytest

from tests.support import films
from tests.support.nodes import client_of, import_folder, predict

TABLE = """Accession No.,Study Instance UID,Diagnosis,MRN,Split
42,,pneumonia,,
,1.2.1,normal,,
A2,,normal,someone else,
A3,,normal,,test
STORED,,pneumonia,p9,
NOWHERE,,normal,,
"""
EXPECTED = {
    "set/0": "added",
    "set/1": "added",
    "set/2": "skipped",
    "set/3": "held_out",
    "set/4": "skipped",
    "t.csv, row 6": "added",
    "t.csv, row 7": "skipped",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/t.csv").write_text(TABLE)
    for n, accession in enumerate(["00042", "A1", "A2", "A3", "A4"]):
        tags = {"AccessionNumber": accession, "StudyInstanceUID": f"1.2.{n}", "PatientID": f"p{n}"}
        (tmp_path / f"set/{n}").write_bytes(films.dicom(films.pixels(seed=n), **tags))
    return tmp_path / "set"


def by_command(node, _admin, folder):
    return [outcome.model_dump() for outcome in import_folder(node, folder)]


def as_a_browser_does(_node, admin, folder):
    paths = "\n".join(f"set/{n}" for n in range(5))
    plan = admin.post("/api/data/plan", files={"paths": paths, "tables": ("set/t.csv", TABLE)})
    table, outcomes = plan.headers["X-Table"], []
    for step in plan.json():
        file = step["path"], (folder.parent / step["path"]).read_bytes()
        outcomes.append(admin.post("/api/data", files={"file": file}, data={"table": table}).json())
    *rest, _finished = admin.post(f"/api/data/tables/{table}").text.splitlines()
    return [*outcomes, *map(json.loads, rest)]


@pytest.mark.parametrize("run", [by_command, as_a_browser_does])
def test_rows_label_the_imports_dicoms_and_the_studies_here(serving_node, folder, run):
    admin = client_of(serving_node, "admin")
    predict(admin, films.film(seed=9), accession_number="stored")
    outcomes = run(serving_node, admin, folder)
    studies = admin.get("/api/studies", headers={"X-Search": "p"}).json()["studies"]

    assert {each["path"]: each["status"] for each in outcomes} == EXPECTED
    assert "someone else" in outcomes[2]["detail"]
    assert {each["patient_id"]: each["verdict"] for each in studies} == {
        "p0": "pneumonia",
        "p1": "normal",
        "p9": "pneumonia",
    }
    assert "added" not in {each["status"] for each in run(serving_node, admin, folder)}
    assert not list(serving_node.held_tables.glob("*"))


def test_a_row_with_a_file_gives_a_picture_its_accession_number(node, admin, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a.png").write_bytes(films.film())
    (tmp_path / "set/t.csv").write_text("file,label,accession\na.png,normal,A7")
    import_folder(node, tmp_path / "set")

    [study] = admin.get("/api/studies?result=unread").json()["studies"]
    assert study["accession_number"] == "A7"
