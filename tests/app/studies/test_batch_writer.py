"""Writes that share a commit get what each would have got alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app.audit import log as audit
from app.audit.tables import Topic
from app.studies.batch_writer import BatchWriter
from tests.support.nodes import client_of


@pytest.fixture
def together(make_node, database_url):
    """Each write's transaction or error, and the subjects that were committed by each actor."""
    node = make_node(database_url=database_url)

    def commit(*subjects):
        writer = BatchWriter(node, lambda: True, batch_size=len(subjects), linger_seconds=60)

        def write(subject):
            def run(session):
                audit.record(session, Topic.NODE, "wrote", subject)
                if subject == "bad":
                    raise ValueError(subject)
                return session

            return writer.commit(f"writer {subject}", run)

        with ThreadPoolExecutor(len(subjects)) as pool:
            writes = [pool.submit(write, subject) for subject in subjects]
        entries = client_of(node, "admin").get("/api/audit?topic=node").json()
        written = sorted((entry["actor"], entry["subject"]) for entry in entries)
        return [each.exception() or each.result() for each in writes], written

    return commit


def test_writes_share_one_transaction_and_keep_their_own_actors(together):
    sessions, written = together("a", "b", "c")

    assert len(set(sessions)) == 1
    assert written == [(f"writer {each}", each) for each in "abc"]


def test_a_write_that_fails_fails_no_other(together):
    (_, failure, _), written = together("a", "bad", "c")

    assert isinstance(failure, ValueError)
    assert written == [(f"writer {each}", each) for each in "ac"]
