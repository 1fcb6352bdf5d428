from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import delete, select, text, update

from app.audit import log, verifying
from app.audit.tables import ChainHead, Entry, Topic
from tests.support import films
from tests.support.nodes import PASSWORD, client_of, label, predict, sign_in
from tests.support.scripted_hub import tally


def deeds(admin, **selection):
    entries = admin.get("/api/audit", params=selection).json()
    return [(entry["actor"], entry["action"]) for entry in reversed(entries)]


def test_stating_ages_is_logged(admin):
    admin.put("/api/data/ages", json={"youngest": 2, "oldest": 16}).raise_for_status()

    assert [action for _, action in deeds(admin, topic="node")] == ["stated ages"]


def test_sign_ins_views_and_labels_are_logged_without_the_patient(serving_node):
    admin, reader = client_of(serving_node, "admin"), client_of(serving_node)
    admin.post("/api/users", json={"name": "reader", "role": "radiologist", "password": PASSWORD})
    sign_in(reader, "my secret password")
    sign_in(reader, "reader", "not the password")
    sign_in(reader, "reader")
    study = predict(reader, films.film(), "patient-4471__chest.png").json()["id"]
    for path in ("/studies/{}", "/api/studies/{}/image", "/api/studies/{}/heatmap"):
        reader.get(path.format(study)).raise_for_status()
    label(reader, study, "normal")
    admin.get(f"/api/studies/{study}")
    admin.delete(f"/api/studies/{study}")

    assert deeds(admin, topic="sign_in") == [
        *[("nobody", "failed to sign in")] * 2,
        ("user reader", "signed in"),
    ]
    assert deeds(admin, subject=study) == [
        ("user reader", "scored image"),
        ("user reader", "viewed study"),
        ("user reader", "labelled study"),
        ("token admin program", "viewed study"),
        ("token admin program", "deleted study"),
    ]
    everything = admin.get("/api/audit").text
    assert not any(secret in everything for secret in ("patient-", "secret password", PASSWORD))


def test_rounds_and_promotions_are_logged(hub):
    site = hub.add_site("North")
    hub.start()
    version = hub.play_round(site, tally())["version"]

    assert ("site North", "delivered update to round") in deeds(hub.admin, topic="round")
    assert ("token admin program", "opened run") in deeds(hub.admin, topic="round")
    assert [action for _, action in deeds(hub.admin, subject=version)] == [
        "promoted",
        "began serving",
    ]


@pytest.fixture
def logged(make_node, database_url):
    node = make_node(database_url=database_url)

    def write(number):
        with node.transaction(f"writer {number}") as session:
            log.record(session, Topic.VIEW, "wrote", "Zoë", {"number": number})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(12)))
    return node


def test_any_change_to_the_log_is_found(logged):
    fifth = Entry.number == 5
    with logged.session() as session:
        whole = verifying.verify(session)
        assert (whole.entries, whole.fault) == (12, None)
        for change, fault in [
            (update(Entry).where(fifth).values(actor="another"), "Entry 5 has been changed."),
            (update(Entry).where(fifth).values(detail="{}"), "Entry 5 has been changed."),
            (
                text("UPDATE audit_log SET topic = 'x'"),
                "Entry 1, or one soon after, has been changed.",
            ),
            (delete(Entry).where(fifth), "Entry 5 is missing."),
            (delete(Entry).where(Entry.number > 10), "Entry 11 is missing."),
            (update(ChainHead).values(length=11), "The newest entries have been changed."),
        ]:
            session.execute(change)
            assert verifying.verify(session).fault == fault
            session.rollback()


def test_a_forged_chain_lacks_the_hash_that_was_kept_elsewhere(logged):
    with logged.transaction() as session:
        noted = verifying.verify(session).head
        log.record(session, Topic.VIEW, "wrote")
        assert verifying.verify(session, noted).fault is None

        before = session.scalar(select(Entry.hash).filter_by(number=11))
        session.execute(delete(Entry).where(Entry.number > 11))
        session.execute(update(ChainHead).values(length=11, hash=before))
        assert verifying.verify(session).fault is None
        assert "rewritten, cut" in verifying.verify(session, noted).fault
