"""From a radiologist's verdict to the data that trains and validates, and out again."""

import pytest
from sqlalchemy import select, update

from app.jobs import leases
from app.jobs.tables import JobKind, JobState, Slot
from app.studies import backfill, cohorts
from app.studies.tables import Image
from ml.patients import Split
from ml.scope.age_bands import AgeBand
from ml.training.dataset import Dataset
from tests.support import films
from tests.support.nodes import client_of, import_folder, label, predict


@pytest.fixture
def node(make_node, database_url):
    return make_node(database_url=database_url, shipped_model=True)


def training_labels(node):
    return [example.label for example in cohorts.training_examples(node, round_number=1)]


def validating(node):
    cohort = cohorts.held_back_examples(node).get(AgeBand.YOUNG_CHILD, [])
    return {each.patient: each.label for each in cohort}


def held_back(tmp_path, patients):
    """So many validation patients, and no others."""
    folder = films.write_hospital(tmp_path / "films", 0, patients, films_each=1)
    for patient in films.patients(Split.CALIBRATION, patients):
        next(folder.glob(f"*/{patient}_0.png")).unlink()
    return folder


def study_of(admin, patient):
    [study] = admin.get("/api/studies", headers={"X-Search": f"{patient}_0"}).json()["studies"]
    return study["id"]


def test_only_a_persons_latest_normal_or_pneumonia_trains(node, admin):
    study, seen = predict(admin, films.film()).json()["id"], [training_labels(node)]
    for verdict in ("normal", "pneumonia", "other"):
        history = label(client_of(node, "radiologist"), study, verdict)["labels"]
        seen.append(training_labels(node))

    assert seen == [[], ["normal"], ["pneumonia"], []]
    assert [(each["label"], each["labelled_by"]) for each in history] == [
        (verdict, "radiologist program") for verdict in ("other", "pneumonia", "normal")
    ]


def test_an_unvalidated_population_trains_but_a_test_folder_or_another_view_never_does(node, admin):
    lateral = films.dicom(films.pixels(seed=2), ViewPosition="LL")
    answers = [
        predict(admin, films.film(seed=0), age_years=0.2),
        predict(admin, films.film(seed=1), name="chest_xray/test/NORMAL/a.png"),
        predict(admin, lateral),
        predict(admin, films.film(seed=2)),  # The lateral again, without its tags.
    ]
    exclusions = [label(admin, answer.json()["id"], "normal")["exclusion"] for answer in answers]

    assert exclusions == [None, "test_folder", "not_frontal_chest", "not_frontal_chest"]
    assert len(training_labels(node)) == 1


def test_the_same_pixels_under_two_ids_are_flagged_until_one_is_deleted(node, admin):
    patients = films.patients(Split.TRAINING, 2)
    first, second = (predict(admin, films.film(), patient=each).json()["id"] for each in patients)

    assert label(admin, first, "normal")["exclusion"] == "two_patients"
    assert admin.get("/api/studies?review=flagged").json()["total"] == 2
    admin.delete(f"/api/studies/{second}").raise_for_status()
    assert admin.get(f"/api/studies/{first}").json()["split"] == "training"
    assert admin.get(f"/api/studies/{first}/image").status_code == 200


def test_deleting_removes_every_trace_and_restarts_training_without_it(node, admin):
    content = films.dicom(films.pixels(), PatientID="MRN-4471", PatientName="Zebra^Quill")
    study = predict(admin, content).json()["id"]
    label(admin, study, "normal")
    list(Dataset(cohorts.training_examples(node, 1), 64, node.image_cache).batches())
    with node.transaction() as session:
        leases.want(session, Slot.SITE, JobKind.TRAIN, 1, {}).state = JobState.RUNNING

    def copies():
        return [
            f
            for top in (node.images.folder, node.image_cache)
            for f in top.rglob("*")
            if f.is_file()
        ]

    assert len(copies()) == 2
    assert admin.delete(f"/api/studies/{study}").status_code == 204
    assert (copies(), training_labels(node)) == ([], [])
    assert admin.get(f"/api/studies/{study}").status_code == 404
    with node.transaction() as session:
        assert leases.current(session, Slot.SITE) is None
    assert not any(b"Zebra" in file.read_bytes() for file in node.home.glob("node.sqlite*"))


def test_the_validation_cohort_grows_by_ten_patients_or_not_at_all(node, tmp_path):
    sizes = []
    for patients in (9, 10, 19, 20):
        import_folder(node, held_back(tmp_path, patients))
        sizes.append(len(validating(node)))

    assert sizes == [0, 10, 10, 20]


def test_no_two_cohorts_differ_by_fewer_than_ten_patients(node, admin, tmp_path):
    patients = films.patients(Split.VALIDATION, 40)

    def arrive(total):
        import_folder(node, held_back(tmp_path, total))

    arrive(30)
    cohorts_used = [validating(node)]
    admin.delete(f"/api/studies/{study_of(admin, patients[0])}").raise_for_status()
    cohorts_used.append(validating(node))
    relabelled, was = next(iter(cohorts_used[-1].items()))
    label(admin, study_of(admin, relabelled), "normal" if was == "pneumonia" else "pneumonia")
    cohorts_used += [validating(node), validating(node)]
    arrive(40)
    cohorts_used.append(validating(node))

    assert [len(cohort) for cohort in cohorts_used] == [30, 20, 10, 10, 40]
    assert cohorts_used[-1][relabelled] != was
    for first in cohorts_used:
        for second in cohorts_used:
            changed = {patient for patient, _ in first.items() ^ second.items()}
            assert not 0 < len(changed) < cohorts.MIN_PATIENTS


def test_a_small_cohort_says_what_a_correction_costs_and_an_undone_one_costs_nothing(
    node, admin, tmp_path
):
    import_folder(node, held_back(tmp_path, 15))
    before = validating(node)
    study = study_of(admin, next(patient for patient in before if before[patient] == "normal"))
    needed = []
    for verdict in ("pneumonia", "other", "normal"):
        label(admin, study, verdict)
        needed.append(admin.get("/api/data").json()["validation"]["patients_needed"])

    assert needed == [9, 10, 0]
    assert validating(node) == before


def test_pixels_that_trained_under_a_wrong_id_never_validate_under_the_right_one(node, admin):
    [wrong], [right] = (films.patients(split, 1) for split in (Split.TRAINING, Split.VALIDATION))
    first = label(admin, predict(admin, films.film(), patient=wrong).json()["id"], "normal")["id"]
    training_labels(node)
    second = predict(admin, films.film(), patient=right).json()["id"]
    admin.delete(f"/api/studies/{first}").raise_for_status()

    assert label(admin, second, "normal")["exclusion"] == "trained_unnamed"


def test_each_age_band_is_a_cohort_that_changes_by_ten_patients_of_its_own(node, admin, tmp_path):
    def sizes():
        return {band: len(each) for band, each in cohorts.held_back_examples(node).items()}

    import_folder(node, films.write_hospital(tmp_path / "films", 0, 5, films_each=1))
    assert sizes() == {"young_child": 10}
    for seed, patient in enumerate(films.patients(Split.VALIDATION, 11, first=5000)):
        fields = {"label": "normal", "patient": patient, "age_years": 40 if seed else 3}
        admin.post("/api/data", files={"file": films.film(seed=seed)}, data=fields)
    assert sizes() == {"young_child": 10, "adult": 10}
    admin.put("/api/data/ages", json={"youngest": 0, "oldest": 0}).raise_for_status()
    assert sizes() == {"infant": 10, "adult": 10}


def test_an_upgrade_does_not_drop_one_patient_alone_from_the_hubs_sum(node, tmp_path):
    import_folder(node, held_back(tmp_path, 25))
    assert len(validating(node)) == 25
    with node.transaction() as session:  # As the release left them, with one infant.
        session.execute(update(Image).values(age_band=None))
        session.scalars(select(Image)).first().age_years = 0.5
    backfill.find_age_bands(node)

    assert len(validating(node)) == 15
