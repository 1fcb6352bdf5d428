import threading

import pytest
from sqlalchemy import update

from app.core.database import now
from app.jobs import leases, running
from app.jobs.tables import Job, JobKind, JobState, Slot
from benchmarks.rig.processes import wait_for


@pytest.fixture
def node(make_node, database_url):
    return make_node(database_url=database_url, poll_seconds=0.02)


@pytest.fixture
def job(node):
    with node.transaction() as session:
        return leases.want(session, Slot.SITE, JobKind.TRAIN, 1, {"weights": "abc"})


def run(node, job, work, stopping=None):
    running.run(node, job.id, work, stopping or threading.Event())
    with node.transaction() as session:
        return leases.current(session, Slot.SITE)


def due(node, **changes):
    with node.transaction() as session:
        if changes:
            session.execute(update(Job).values(**changes))
        return [job.id for job in leases.take_due(session)]


def test_a_task_delivered_twice_works_once(node, job):
    assert run(node, job, lambda _node, order, _progress: order["weights"]).result == "abc"
    assert run(node, job, lambda *_: "again").result == "abc"
    assert due(node, lease_until=now()) == []


def test_a_lost_task_is_sent_again_only_after_its_lease(node, job):
    assert [due(node), due(node), due(node, lease_until=now())] == [[job.id], [], [job.id]]


def test_a_job_whose_worker_keeps_dying_fails(node, job):
    sent = [due(node, state=JobState.RUNNING, lease_until=now()) for _ in range(3)]

    assert sent == [[job.id], [job.id], []]
    assert "died 3 times" in run(node, job, lambda *_: "too late").error


def test_an_earlier_holder_cannot_write_over_a_later_one(node, job):
    def stall_until_replaced(*_):
        wait_for(lambda: due(node, lease_until=now()))
        run(node, job, lambda *_: "new holder")
        return "old holder"

    assert run(node, job, stall_until_replaced).result == "new holder"


def test_progress_is_stored_and_cancelling_interrupts(node, job):
    interrupted = []

    def work(_node, _order, progress):
        progress(0.5)
        with node.transaction() as session:
            wait_for(lambda: session.get(Job, job.id, populate_existing=True).progress == 0.5, 30)
            leases.cancel(session, Slot.SITE)
        try:
            wait_for(lambda: progress(0.6), 30)
        except running.Interrupted:
            interrupted.append(True)

    assert run(node, job, work) is None
    assert interrupted


def test_a_stopping_worker_hands_its_job_back(node, job):
    stopping = threading.Event()
    stopping.set()
    handed_back = run(node, job, lambda _node, _order, progress: progress(0), stopping)

    assert (handed_back.state, handed_back.crashes) == (JobState.QUEUED, 0)
    assert due(node) == [job.id]


def test_an_error_that_goes_to_the_hub_names_no_file(node, job):
    failed = run(node, job, lambda *_: (node.home / "patient-17.png").read_text())

    assert failed.error == "FileNotFoundError; the worker's log has the details."
