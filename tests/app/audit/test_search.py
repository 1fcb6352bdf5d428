import csv
import io
from datetime import timedelta

from app.core.database import now
from tests.support import films
from tests.support.nodes import client_of, label, predict


def test_entries_are_found_by_patient_study_user_and_day(make_node, database_url):
    node = make_node(shipped_model=True, database_url=database_url)
    admin, reader = client_of(node, "admin"), client_of(node, "radiologist")
    own = predict(admin, films.film(), patient="04471", accession_number="A-1").json()["id"]
    other = predict(admin, films.film(seed=1), patient="14471").json()["id"]
    label(reader, own, "normal")
    admin.delete(f"/api/studies/{other}")

    def found(patient="", **query):
        entries = admin.get("/api/audit", params=query, headers={"X-Patient": patient}).json()
        return [each["action"] for each in entries if each["topic"] == "study"]

    today, day = now().date(), timedelta(days=1)
    assert found("4471") == found(study="a-1") == found(study=own)
    assert found("4471") == ["labelled study", "scored image"]
    assert found(study=other) == ["deleted study", "scored image"]
    assert found(user="RADIOL") == found("4471", user="radiol") == ["labelled study"]
    assert len(found(since=today - day, until=now().date())) == 4
    assert found("447") == found(until=today - 2 * day) == found(since=today + 2 * day) == []


def test_the_export_has_every_match_and_no_formula(admin):
    admin.post("/api/tokens", json={"name": "=1+1", "role": "predict"})
    table = admin.get("/api/audit.csv", params={"topic": "access"}).content.decode("utf-8-sig")

    rows = list(csv.DictReader(io.StringIO(table)))
    assert [row["subject"] for row in rows] == ["admin program", "'=1+1"]
    assert admin.get("/api/audit").json()[0]["action"] == "exported"
