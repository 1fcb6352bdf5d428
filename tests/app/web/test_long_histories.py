"""Pages on a node with many rounds, and monitoring's stored days."""

import re
from datetime import timedelta

import pytest
from sqlalchemy import event, select, update

from app.core.database import now
from app.monitoring import counting
from app.studies.tables import CountedDay, Prediction
from benchmarks.rig import busy_node
from tests.support import films
from tests.support.classifiers import answer_with
from tests.support.nodes import label, predict


@pytest.fixture
def node(make_node, database_url):
    return make_node(database_url=database_url, shipped_model=True)


@pytest.fixture
def old_studies(node, admin):
    """Two, read on different days some time ago, which have been counted."""
    answer_with(node, 0.99)
    ids = [predict(admin, films.film(seed=seed), age_years=3).json()["id"] for seed in (1, 2)]
    with node.transaction() as session:
        for days, image in enumerate(ids, 5):
            then = now() - timedelta(days)
            session.execute(update(Prediction).filter_by(image_id=image).values(made_at=then))
    assert totals(admin) == (2, 0)
    return ids


def totals(admin):
    by_period = admin.get("/api/monitoring").json()["by_period"].values()
    return tuple(sum(each[name] for each in by_period) for name in ("studies", "false_alarms"))


def test_paging_reaches_every_round_and_version_in_few_statements(node, admin):
    with node.transaction() as session:
        newest = busy_node.add_rounds(session, 30)[-1].id
    statements = []
    event.listen(node.engine, "before_cursor_execute", lambda *parts: statements.append(parts[2]))

    def rows(path, pattern):
        statements.clear()
        first = admin.get(path).text
        assert len(statements) < 60
        older = re.search(r'-older" href="([^#]+)', first)[1]
        return re.findall(pattern, first + admin.get(path + older).text)

    versions = [story["id"] for story in admin.get("/api/lineage").json()]
    assert rows("/training", r'id="round-(\d+)"') == [str(n) for n in range(30, 0, -1)]
    assert rows("/models", r'id="version-(\w{12})"') == versions
    assert len(set(rows(f"/models/{newest}", r'id="ancestor-(\w+)"'))) == len(versions) - 1 == 30
    assert [len(run["rounds"]) for run in admin.get("/api/runs").json()] == [20, 10]


def test_only_the_day_of_a_changed_study_is_counted_again(admin, old_studies, monkeypatch):
    counted, count = [], counting.count
    monkeypatch.setattr(counting, "count", lambda s, day: counted.append(day) or count(s, day))
    label(admin, old_studies[0], "normal")
    assert totals(admin) == totals(admin) == (2, 1)
    assert len(counted) == 1


def test_a_study_that_is_read_again_leaves_its_earlier_day(admin, old_studies):
    predict(admin, films.film(seed=1), age_years=3)
    assert totals(admin) == (2, 0)


def test_a_deleted_study_leaves_the_stored_counts_at_once(node, admin, old_studies):
    admin.delete(f"/api/studies/{old_studies[0]}").raise_for_status()
    with node.transaction() as session:
        assert len(session.scalars(select(CountedDay)).all()) == 1
    assert totals(admin) == (1, 0)


def test_a_count_that_a_change_has_overtaken_is_not_stored(admin, old_studies, monkeypatch):
    label(admin, old_studies[0], "pneumonia")
    count = counting.count

    def overtaken(session, day):
        counts = count(session, day)
        label(admin, old_studies[0], "normal")
        return counts

    with monkeypatch.context() as patch:
        patch.setattr(counting, "count", overtaken)
        assert totals(admin) == (2, 0)
    assert totals(admin) == (2, 1)
