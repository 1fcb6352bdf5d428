"""Going live on the hospital's own evidence: the report, applying it, and what follows."""

import pytest

from app.accounts.roles import COMMAND_LINE
from app.data import sources
from app.operations import validating
from app.studies import cohorts
from ml.progress import ignore_progress
from ml.scope.age_bands import AgeBand
from tests.support import films
from tests.support.classifiers import score_with, scored_pixels, serve, version_of, written_score
from tests.support.labelled_sets import write_scored_set
from tests.support.nodes import import_folder, predict, problem_of
from tests.support.scripted_hub import promote, work_off

SHIFTED = {"means": (2, 8), "StationName": "B"}


@pytest.fixture
def node(make_node, database_url):
    node = make_node(database_url=database_url)
    score_with(node, lambda v, pixels: written_score(v, pixels) - 3 * (v.origin == "lower"))
    serve(node, version_of(node, "first"))
    return node


def answer(admin, log_odds, seed=0, **tags):
    return predict(admin, films.dicom(scored_pixels(log_odds, seed), **tags)).json()


def apply(admin, **request):
    return admin.post("/api/operating-points", json=request)


def test_a_machine_gets_its_own_threshold_until_that_is_reverted(node, admin, tmp_path):
    import_folder(node, write_scored_set(tmp_path / "b", 25, **SHIFTED))
    before = admin.get("/api/validation", params={"prevalence": 0.1}).json()
    assert before["by_machine"]["B"]["specificity"]["value"] < 0.1
    [group] = before["groups"]
    assert group["cross_validated"]["specificity"]["value"] > 0.95
    assert answer(admin, 2, StationName="B")["label"] == "pneumonia"

    for _twice in range(2):
        assert apply(admin, prevalence=0.1).json()["applied"]
    own, other = answer(admin, 2, StationName="B"), answer(admin, 2, seed=1, StationName="A")
    [point] = admin.get("/api/operating-points").json()
    assert (own["label"], other["label"]) == ("normal", "pneumonia")
    assert own["threshold"] == group["threshold"]
    assert answer(admin, 5, seed=2, StationName="B")["probability"] == pytest.approx(0.1, abs=0.05)
    recorded = admin.get(f"/api/studies/{own['id']}").json()["predictions"]
    assert [each["local_point_id"] for each in recorded] == [point["id"], None]
    page = admin.get(f"/studies/{own['id']}/report").text
    assert all(
        text in page for text in ("Where 10.0% of films", "this hospital&#39;s own patients")
    )
    assert "probability" not in admin.get(f"/studies/{other['id']}/report").text.split("<main")[
        1
    ].replace('class="probability"', "")

    for _twice in range(2):
        admin.delete(f"/api/operating-points/{point['id']}").raise_for_status()
    admin.get(f"/api/studies/{own['id']}/heatmap").raise_for_status()
    assert answer(admin, 2, StationName="B")["label"] == "pneumonia"
    actions = [each["action"] for each in admin.get("/api/audit?topic=model").json()[:3]]
    assert actions == ["reverted operating points", "applied operating points", "began serving"]


def test_it_covers_a_group_that_was_refused_and_says_what_another_lacks(node, admin, tmp_path):
    import_folder(node, write_scored_set(tmp_path / "adults", 8, seed=1, PatientAge="040Y"))
    refusal = apply(admin)
    assert problem_of(refusal) == (409, "not_enough_data")
    assert "12 more patients with pneumonia and 12 more patients with a normal" in refusal.text

    import_folder(node, write_scored_set(tmp_path / "infants", 20, (-4, 4, 0), PatientAge="003M"))
    assert answer(admin, 4, PatientAge="006M")["reason"] == "population_not_validated"
    report = apply(admin).json()
    assert report["refused"]["other_finding"] == {"population_not_validated": 20}
    assert [bool(group["shortfall"]) for group in report["groups"]] == [False, True]
    assert answer(admin, 4, PatientAge="006M")["age_band"] == "infant"
    assert "for ages 0 to 5" in answer(admin, 4, seed=1, PatientAge="040Y")["detail"]
    assert "reason" in answer(admin, 4, seed=2, PatientAge="006M", StationName="Another")


def test_films_that_the_model_cannot_rank_give_no_operating_point(node, admin, tmp_path):
    import_folder(node, write_scored_set(tmp_path / "set", 25, means=(0, 0.5)))

    assert "which no threshold can mend" in apply(admin).json()["detail"]


def test_a_folder_is_judged_without_being_stored_and_kept_only_to_refit_on(node, admin, tmp_path):
    folder = write_scored_set(tmp_path / "test", 25, **SHIFTED)
    (folder / "normal" / "copy").write_bytes((folder / "normal" / "0-normal-0").read_bytes())
    (folder / "normal" / "empty").touch()
    files = sources.on_disk(folder)
    report, [skipped] = validating.of_files(node, files, validating.Request(), ignore_progress)
    assert (report.films, report.left_out) == (50, {"duplicate": 1, "unreadable": 1})
    assert (skipped.path, list(node.images.files())) == ("test/normal/empty", [])

    validating.keep_for_refitting(node, files, COMMAND_LINE, ignore_progress)
    validating.apply(node, report, COMMAND_LINE)
    assert cohorts.training_examples(node, 1) == []
    newer = promote(node, version_of(node, "lower"))
    assert answer(admin, 2, StationName="B")["model_version"] == newer
    labels = [
        answer(admin, score, seed, StationName="B")["label"] for seed, score in ((1, 4), (2, 7))
    ]
    assert labels == ["normal", "pneumonia"]


def test_films_for_validation_train_once_they_are_imported(node, tmp_path):
    folder = write_scored_set(tmp_path / "set", 5)
    validating.keep_for_refitting(node, sources.on_disk(folder), COMMAND_LINE, ignore_progress)
    assert cohorts.training_examples(node, 1) == []

    import_folder(node, folder)
    validating.keep_for_refitting(node, sources.on_disk(folder), COMMAND_LINE, ignore_progress)
    assert len(cohorts.training_examples(node, 1)) > 5


def test_a_version_is_judged_only_by_films_it_has_not_trained_on(node, admin, tmp_path):
    folder = write_scored_set(tmp_path / "set", 25, **SHIFTED)
    import_folder(node, folder)
    apply(admin).raise_for_status()
    trained = len(cohorts.training_examples(node, 1))
    promote(node, version_of(node, "from that round"))
    from_folder, _ = validating.of_files(
        node, sources.on_disk(folder), validating.Request(), ignore_progress
    )

    [story, _] = admin.get("/api/lineage").json()
    assert story["standing"] == "needs_approval"
    assert "could not be refitted. It needs" in story["trial"]["outcome"]
    stored = admin.get("/api/validation", params={"version": story["id"]}).json()
    assert stored["left_out"] == from_folder.left_out == {"trained_on": trained}


def test_a_pinned_version_is_refitted_too(node, admin, tmp_path):
    lower = promote(node, version_of(node, "lower"))
    promote(node, version_of(node, "third"))
    import_folder(node, write_scored_set(tmp_path / "b", 25, **SHIFTED))
    apply(admin, sensitivity=0.9).raise_for_status()

    assert admin.post("/api/rollback").json()["id"] == lower
    [refitted] = admin.get("/api/operating-points").json()
    assert (refitted["point"]["sensitivity"], refitted["point"]["machines"]) == (0.9, ["B"])


def test_many_films_are_scored_by_the_worker(node, admin, tmp_path):
    import_folder(node, write_scored_set(tmp_path / "set", validating.MEASURED_AT_ONCE // 2 + 1))
    assert problem_of(admin.get("/api/validation")) == (409, "films_not_scored")
    assert "102 films must be scored" in admin.get("/validation").text

    admin.post("/api/validation/scoring", json={}).raise_for_status()
    assert "No worker is running" in admin.get("/validation").text
    work_off(node)
    assert "on 102 labelled films" in admin.get("/validation?prevalence=").text


@pytest.mark.parametrize(
    ("each", "shortfall"), [(1, "It needs 19 more"), (5, "too many pneumonias on A")]
)
def test_a_machine_is_not_given_the_threshold_of_an_unlike_one(
    node, admin, tmp_path, each, shortfall
):
    import_folder(node, write_scored_set(tmp_path / "b", 19, (4, 9), StationName="B"))
    import_folder(node, write_scored_set(tmp_path / "a", each, (-6, 5), seed=1, StationName="A"))

    assert shortfall in apply(admin, sensitivity=0.8).json()["detail"]


def test_the_admins_latest_choice_outlives_a_change_of_version(node, admin, tmp_path):
    def asked():
        return [each["point"]["sensitivity"] for each in admin.get("/api/operating-points").json()]

    import_folder(node, write_scored_set(tmp_path / "b", 25, **SHIFTED))
    apply(admin, sensitivity=0.8).raise_for_status()
    newer = promote(node, version_of(node, "lower"))
    apply(admin, sensitivity=0.95).raise_for_status()
    admin.post("/api/rollback").raise_for_status()
    assert asked() == [0.95]

    admin.delete(f"/api/operating-points/{admin.get('/api/operating-points').json()[0]['id']}")
    admin.put("/api/pin", json={"version": newer}).raise_for_status()
    assert asked() == []


def test_a_refit_keeps_to_the_films_that_the_admin_chose(node, admin, tmp_path):
    chosen = sources.on_disk(write_scored_set(tmp_path / "chosen", 25, (2, 8)))
    validating.keep_for_refitting(node, chosen, COMMAND_LINE, ignore_progress)
    import_folder(node, write_scored_set(tmp_path / "others", 10, seed=1))
    apply(admin, source="validation_set").raise_for_status()
    [before] = admin.get("/api/operating-points").json()
    newer = promote(node, version_of(node, "the same"))

    [after] = admin.get("/api/operating-points", params={"version": newer}).json()
    assert after["point"] == before["point"]


def test_approving_refits_and_a_failed_refit_is_shown(node, admin, tmp_path):
    promote(node, version_of(node, "all ages", (AgeBand.YOUNG_CHILD, AgeBand.ADULT)))
    answer(admin, 4, PatientAge="040Y")
    waiting = promote(node, version_of(node, "lower"))
    import_folder(node, write_scored_set(tmp_path / "b", 25, **SHIFTED))
    apply(admin).raise_for_status()
    admin.post(f"/api/models/{waiting}/approval").raise_for_status()
    assert len(admin.get("/api/operating-points").json()) == 1

    apply(admin, sensitivity=0.9).raise_for_status()
    cohorts.training_examples(node, 1)
    admin.post("/api/rollback").raise_for_status()
    assert "could not be refitted" in admin.get("/models").text


def test_a_table_added_for_validation_puts_no_stored_study_into_training(node, admin, tmp_path):
    study = answer(admin, 2, AccessionNumber="A7")["id"]
    (tmp_path / "labels.csv").write_text("accession number,label\nA7,normal")
    table = sources.on_disk(tmp_path / "labels.csv")
    validating.keep_for_refitting(node, table, COMMAND_LINE, ignore_progress)

    assert admin.get(f"/api/studies/{study}").json()["verdict"] == "normal"
    assert cohorts.training_examples(node, 1) == []


def test_a_sensitivity_that_costs_many_false_alarms_is_cautioned_against(node, admin, tmp_path):
    import_folder(node, write_scored_set(tmp_path / "set", 45, means=(0, 2.2)))

    assert "of normal films. Ask for a lower" in admin.get("/validation?sensitivity=99").text
    assert "Ask for a lower" not in admin.get("/validation?sensitivity=70").text
