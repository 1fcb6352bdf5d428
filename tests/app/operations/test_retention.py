import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from app.core.database import now
from app.operations import retention
from app.studies import integrity
from app.studies.tables import Image, Labelling, Study
from tests.support import films
from tests.support.nodes import client_of, label, predict


def age_everything(node, days):
    then = now() - timedelta(days=days)
    with node.transaction() as session:
        session.execute(update(Study).values(added_at=then, read_at=then))
        session.execute(update(Image).values(added_at=then))
        session.execute(update(Labelling).values(labelled_at=then))


def test_only_old_studies_that_cannot_train_expire(make_node, database_url):
    node = make_node(shipped_model=True, retention_days=30, database_url=database_url)
    admin = client_of(node, "admin")
    names = ["unread", "unsure", "labelled", "damaged", "sent again", "labelled late"]
    ids = {n: predict(admin, films.film(seed=s), n).json()["id"] for s, n in enumerate(names)}
    for name, verdict in {"unsure": "other", "labelled": "normal", "damaged": "normal"}.items():
        label(admin, ids[name], verdict)
    integrity.record(
        node, [e.name for e in node.images.files() if e.read_bytes() == films.film(seed=3)]
    )
    age_everything(node, 29)
    assert retention.delete_expired(node) == 0
    age_everything(node, 31)
    predict(admin, films.film(seed=4))
    label(admin, ids["labelled late"], "other")

    assert retention.delete_expired(node) == 2
    assert {e["file_name"] for e in admin.get("/api/studies").json()["studies"]} == set(names[2:])
    assert len(list(node.images.files())) == 4


def test_nothing_expires_by_default(serving_node):
    predict(client_of(serving_node, "admin"), films.film())
    age_everything(serving_node, 10_000)

    assert retention.delete_expired(serving_node) == 0


@pytest.mark.parametrize(("kept_days", "lasts"), [(None, 100), (200, 100), (52, 150)])
def test_the_outlook_counts_what_retention_will_free(make_node, monkeypatch, kept_days, lasts):
    node = make_node(shipped_model=True, retention_days=kept_days)
    admin = client_of(node, "admin")
    assert retention.outlook(node) is None
    sent = [films.dicom(films.pixels(seed=seed)) for seed in range(2)]
    studies = [predict(admin, each).json()["id"] for each in sent]
    label(admin, studies[0], "normal")
    age_everything(node, 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100 * len(sent[0])))

    outlook = retention.outlook(node)
    assert outlook.bytes_a_day == pytest.approx(len(sent[0]), rel=0.01)
    assert outlook.days_until_full == pytest.approx(lasts, rel=0.01)
