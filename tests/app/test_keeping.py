"""Films that share a commit get what each would have got alone."""

from concurrent.futures import Future
from contextlib import closing
from pathlib import PurePath

import pytest
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from app.blobs import BlobStore, Incoming, digest_of
from app.models import registry
from app.operations import pruning
from app.studies import keeping, strays
from app.studies.archive import Arrival
from app.studies.keeping import Keeper, Reading, Scored
from app.studies.tables import Prediction, Study
from ml import imaging
from ml.labels import Label
from tests.support import films


@pytest.fixture
def node(make_node, database_url):
    return make_node(shipped_model=True, database_url=database_url)


@pytest.fixture
def keep_together(node, monkeypatch):
    with node.transaction() as session:
        served = registry.require_served(session).id

    def scored(seed, patient=None, version=served):
        content = films.film(seed=seed)
        arrival = Arrival.of(node, content, imaging.decode(content), PurePath("a.png"), patient)
        reading = Reading(version, 0.5, "a test", None, Label.NORMAL, probability=seed / 10)
        return Scored(node, arrival, reading, Future())

    def keep(*described):
        batch = [scored(**each) for each in described]
        monkeypatch.setattr(keeping, "MOST_AT_ONCE", len(batch))
        monkeypatch.setattr(keeping, "LINGER_SECONDS", 60)
        keeper = Keeper(has_backlog=lambda: True)
        for each in batch:
            keeper.keep(each)
        return [each.study_id.exception(30) or each.study_id.result() for each in batch]

    return keep


def test_the_same_pixels_in_one_commit_are_one_study_for_each_patient(node, keep_together):
    first, again, twin, other = keep_together(
        {"seed": 1, "patient": "a"}, {"seed": 1}, {"seed": 1, "patient": "b"}, {"seed": 2}
    )

    with node.transaction() as session:
        flagged = dict(session.execute(select(Study.id, Study.two_patients)).all())
        kept = select(Prediction.study_id, Prediction.probability).order_by(Prediction.id)
        readings = session.execute(kept).all()
    assert first == again
    assert flagged == {first: True, twin: True, other: False}
    assert readings == [(first, 0.1), (first, 0.1), (twin, 0.1), (other, 0.2)]
    assert len([file for file in node.images.folder.rglob("*") if file.is_file()]) == 2


def test_a_film_that_cannot_be_kept_fails_no_other(node, keep_together):
    before, failure, after = keep_together({"seed": 1}, {"seed": 2, "version": "?"}, {"seed": 3})

    with node.transaction() as session:
        studies = session.scalars(select(Study)).all()
    assert isinstance(failure, IntegrityError)
    assert {study.id: node.images.read(study.digest) for study in studies} == {
        before: films.film(seed=1),
        after: films.film(seed=3),
    }
    assert not list(node.images.folder.rglob("*.part"))


def test_a_film_whose_commit_failed_is_swept_and_no_other(node, keep_together, monkeypatch):
    never_marked = node.images.add(b"a film that an older copy of the database lacks")
    keep_together({"seed": 1}, {"seed": 2, "version": "?"})
    kept, stray = (digest_of(films.film(seed=seed)) for seed in (1, 2))
    node.images.path(kept).with_suffix(strays.MARK).touch()  # As after a kill at the commit.

    def after_sweeping():
        pruning.discard_abandoned(node)
        return {file.name for file in node.images.folder.glob("*/*")}

    assert stray in after_sweeping()
    monkeypatch.setattr(pruning, "ABANDONED_SECONDS", -1)
    assert after_sweeping() == {kept, never_marked}


def test_a_copy_is_admitted_if_its_original_is_deleted_meanwhile(tmp_path):
    store = BlobStore(tmp_path)
    digest = store.add(b"film")
    with closing(Incoming(store, b"film")) as copy:
        copy.sync()
        store.path(digest).unlink()
        copy.admit()

    assert store.read(digest) == b"film"
