import csv
import io
from datetime import timedelta

from app.audit.tables import Entry
from app.core.database import now
from app.operations import doctor
from tests.support import films
from tests.support.nodes import client_of, label, predict


def test_entries_are_found_by_patient_study_user_and_day(make_node, database_url):
    node = make_node(shipped_model=True, database_url=database_url)
    admin, reader = client_of(node, "admin"), client_of(node, "radiologist")
    own = predict(admin, films.film(), patient="04471", accession_number="A-1").json()["id"]
    other = predict(admin, films.film(seed=1), patient="14471").json()["id"]
    label(reader, own, "normal")
    admin.delete(f"/api/studies/{other}")

    def found(patient="", accession="", **query):
        headers = {"X-Patient": patient, "X-Study": accession}
        entries = admin.get("/api/audit", params=query, headers=headers).json()
        return [each["action"] for each in entries if each["topic"] == "study"]

    today, day = now().date(), timedelta(days=1)
    assert found("4471") == found(accession="a-1") == found(study=own)
    assert found("4471") == ["labelled study", "scored image"]
    assert found(study=other) == ["deleted study", "scored image"]
    assert found(user="RADIOL") == found("4471", user="radiol") == ["labelled study"]
    assert len(found(since=today - day, until=now().date())) == 4
    assert found("447") == found(until=today - 2 * day) == found(since=today + 2 * day) == []
    reader.get("/api/studies.csv").raise_for_status()
    assert admin.get("/api/audit", headers={"X-Patient": "4471"}).json()[0]["action"] == "exported"


def test_an_entry_outside_the_chain_is_a_fault_and_the_doctor_sees_it(node, admin):
    forged = {"at": now(), "topic": "view"} | dict.fromkeys(["actor", "action", "subject"], "x")
    with node.transaction() as session:
        session.add(Entry(number=5000, detail="{}", hash="x", **forged))

    [finding] = (each for each in doctor.examine(node.settings) if each.check == "audit")
    assert (finding.health, "Entry 5000 is not part" in finding.detail) == ("FAULT", True)


def test_the_export_has_every_match_and_no_formula(admin):
    admin.post("/api/tokens", json={"name": "=1+1", "role": "predict"})
    table = admin.get("/api/audit.csv", params={"topic": "access"}).content.decode("utf-8-sig")

    rows = list(csv.DictReader(io.StringIO(table)))
    assert [row["subject"] for row in rows] == ["admin program", "'=1+1"]
    assert admin.get("/api/audit").json()[0]["action"] == "exported"
