import hashlib
import shutil

import pytest
from sqlalchemy import select

from app.connections.tables import Instance
from app.core import compacting
from app.core.errors import InvalidInput
from app.core.settings import Settings
from app.core.tables import NodeRecord
from app.operations import backups, dumps, erasing, restoring
from app.pacs import inbox, scoring
from app.pacs.spool import Spool
from app.studies import cohorts, intake
from app.studies.tables import Departure
from ml.imaging.film_cache import FilmCache
from ml.patients import Split
from ml.progress import ignore_progress
from tests.support import films
from tests.support.nodes import client_of, import_folder, label, predict, problem_of


@pytest.fixture
def node(make_node):
    return make_node(shipped_model=True, quiet_seconds=0)


def film_of(patient, seed, **tags):
    uids = {"StudyInstanceUID": f"1.2.9876543.{seed}", "SeriesInstanceUID": "1.3"}
    return films.dicom(films.pixels(seed=seed), PatientID=patient, **uids, **tags)


def receive(node, content):
    (spool := Spool(node.inbox)).add(content)
    assert inbox.receive(node, inbox.Offer(spool, "a PACS")).fate == "taken"


def patients(admin):
    return sorted(each["patient_id"] for each in admin.get("/api/studies").json()["studies"])


def erase(admin, patient, **more):
    return admin.post("/api/erasures", json={"patient": patient, **more})


def stored_bytes(node):
    files = (each for each in node.home.rglob("*") if each.is_file())
    return b"".join(each.read_bytes() for each in files if "weights" not in each.parts)


def test_exactly_that_patient_goes_with_every_trace(make_node, database_url):
    node = make_node(shipped_model=True, quiet_seconds=0, database_url=database_url)
    admin = client_of(node, "admin")
    own = {"PatientName": "Quillfeather^Z", "AccessionNumber": "ACC-QQ-77"}
    receive(node, film_of("0044717744", 1, **own))
    scoring.score_next(node)
    receive(node, film_of("44717744", 2, **own))
    study = predict(admin, film_of("44717744", 3, **own)).json()["id"]
    label(admin, study, "other_finding")
    for file in node.images.files():
        FilmCache(node.image_cache).pixels(file, file.name, 64)
    table = ("t.csv", "accession,label\nACC-QQ-77,normal\n")
    admin.post("/api/data/plan", files={"paths": b"", "tables": table}).raise_for_status()
    predict(admin, films.film(seed=4), patient="144717745")

    preview = admin.post("/api/erasures/preview", json={"patient": " 044717744"}).json()
    assert (len(preview["studies"]), preview["unfiled_images"]) == (2, 1)
    assert b"Quillfeather" in stored_bytes(node)
    assert problem_of(erase(admin, "44717744", studies=[study])) == (409, "patient_changed")
    assert erase(admin, "44717744").json() == preview

    assert patients(admin) == ["144717745"]
    unsalted = hashlib.sha256(b"44717744").hexdigest()
    left = stored_bytes(node) + admin.get("/api/audit").content
    for trace in ("44717744", "quillfeather", "acc-qq", "9876543", unsalted):
        assert trace.encode() not in left.lower()
    assert "other_finding" not in admin.get("/api/audit").text
    assert [len(list(each)) for each in (node.images.files(), node.inbox.files())] == [1, 0]
    assert not any(each.is_file() for each in node.image_cache.rglob("*"))
    assert "erased already" in erase(admin, "44717744").json()["detail"]
    assert erase(admin, "4471").status_code == 404


def test_one_id_from_two_issuers_is_two_patients(node, admin):
    for seed, issuer in enumerate(["North", "South", ""]):
        predict(admin, film_of("7", seed, IssuerOfPatientID=issuer))

    assert problem_of(erase(admin, "7")) == (409, "ambiguous_patient")
    north = erase(admin, "7", issuer="north").json()
    assert ([each["issuer"] for each in north["studies"]], len(north["notes"])) == (["North"], 2)
    assert [each["issuer"] for each in erase(admin, "7", issuer="").json()["studies"]] == [None]


def test_a_film_that_is_being_scored_does_not_bring_its_patient_back(node, admin, monkeypatch):
    receive(node, film_of("7", 1))
    take_in = intake.take_in

    def erased_meanwhile(*arguments):
        erase(admin, "7").raise_for_status()
        return take_in(*arguments)

    monkeypatch.setattr(intake, "take_in", erased_meanwhile)
    scoring.score_next(node)
    assert patients(admin) == []
    assert not list(node.images.files())


def test_a_deleted_held_back_patient_is_counted_but_not_described(node, admin, tmp_path):
    import_folder(node, films.write_hospital(tmp_path / "films", 0, 11, films_each=2))
    [before] = cohorts.held_back_examples(node).values()
    [patient] = films.patients(Split.VALIDATION, 1)
    erase(admin, patient).raise_for_status()

    with node.transaction() as session:
        left = session.execute(select(Departure.person, Departure.verdict)).all()
    assert (len(left), len(set(left)), left[0].verdict) == (2, 1, None)
    assert hashlib.sha256(patient.encode()).hexdigest().encode() not in stored_bytes(node)
    [after] = cohorts.held_back_examples(node).values()
    assert len(before) - len(after) == 2 * 10

    warned = [each.path for each in import_folder(node, tmp_path / "films") if each.warning]
    assert [patient in path for path in warned] == [True, True]


@pytest.mark.parametrize("how", ["named", "copied afterwards"])
def test_a_restore_applies_later_erasures_and_only_those(node, admin, tmp_path, how):
    predict(admin, film_of("returned", 1))
    erase(admin, "returned").raise_for_status()
    for seed, patient in enumerate(["returned", "gone", "stays"]):
        predict(admin, film_of(patient, seed))
    receive(node, film_of("gone", 5))
    backups.write(node, tmp_path / "b.zip", "a test", ignore_progress)
    erase(admin, "gone").raise_for_status()

    arguments = Settings(home=tmp_path / "new"), tmp_path / "b.zip", "a test", ignore_progress
    restored, _ = restoring.restore(*arguments, None, node.erasures if how == "named" else None)
    if how != "named":
        shutil.copy(node.erasures, restored.erasures)
        assert erasing.catch_up(restored) == 1

    assert patients(client_of(restored, "admin")) == ["returned", "stays"]
    assert b"gone" not in stored_bytes(restored)
    with restored.transaction() as session:
        assert session.scalar(select(Instance)) is None
    assert restored.erasures.read_bytes() == node.erasures.read_bytes()


def test_another_nodes_erasures_are_refused(node, make_node, admin, tmp_path):
    predict(admin, film_of("7", 1))
    erase(admin, "7").raise_for_status()
    backups.write(make_node("other"), tmp_path / "b.zip", "a test", ignore_progress)

    arguments = Settings(home=tmp_path / "new"), tmp_path / "b.zip", "a test", ignore_progress
    with pytest.raises(InvalidInput, match="another node's"):
        restoring.restore(*arguments, later_erasures=node.erasures)


def test_a_long_reader_delays_the_rewriting_and_that_is_said(make_node, database_url, monkeypatch):
    monkeypatch.setattr(compacting, "PATIENCE_SECONDS", 0.2)
    node = make_node(shipped_model=True, database_url=database_url)
    predict(admin := client_of(node, "admin"), film_of("7", 1, PatientName="Quillfeather"))
    with dumps.snapshot(node.engine) as backup:
        backup.execute(select(NodeRecord.id))
        assert "still hold traces" in erase(admin, "7").json()["notes"][0]

    erasing.compact_if_owed(node)
    assert not (node.home / "compaction-owed").exists()
    assert b"Quillfeather" not in stored_bytes(node)


def test_a_patient_who_is_only_in_a_backup_can_be_erased(node, admin, tmp_path):
    study = predict(admin, film_of("7", 1, IssuerOfPatientID="North")).json()["id"]
    backups.write(node, tmp_path / "b.zip", "a test", ignore_progress)
    admin.delete(f"/api/studies/{study}")
    assert "even if absent" in erase(admin, "7").json()["detail"]
    erase(admin, "7", even_if_absent=True).raise_for_status()

    arguments = Settings(home=tmp_path / "new"), tmp_path / "b.zip", "a test", ignore_progress
    restored, _ = restoring.restore(*arguments, later_erasures=node.erasures)
    assert patients(client_of(restored, "admin")) == []
