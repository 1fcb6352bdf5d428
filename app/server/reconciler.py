"""The loops that keep a serving node moving: they read the database and do what is due.

Each has a thread of its own, so that a hub or a broker that hangs holds up nothing else.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.core.database import now, truncate_wal
from app.core.errors import Problem
from app.core.lock import take_lock
from app.core.node import Node
from app.core.outages import outage_of
from app.core.tables import NodeRecord
from app.core.wakeup import Wakeup
from app.hub import deadlines, rounds, runs
from app.jobs import leases
from app.jobs.heartbeat import has_worker
from app.jobs.queue import celery_app, send
from app.models import serving
from app.monitoring import days
from app.operations import pruning
from app.operations.delivering import Couriers
from app.pacs import scoring
from app.protocol.states import STAGE_DURING
from app.site import adoption
from app.site.check_in import check_in
from app.site.client import HubClient
from app.studies import backfill, matching

log = logging.getLogger(__name__)

Step = Callable[[], float | None]
"""May return how long to pause, in place of the usual time."""

AWAITING_WORKER_SECONDS = 0.05
"""The worker is another process and cannot wake these loops, so they poll while it is busy."""
PRUNING_SECONDS = 30


@contextmanager
def reconciling(node: Node) -> Iterator[None]:
    queue, last_phase, round_is_open = node.service(celery_app), None, False

    def advance_rounds() -> float | None:
        nonlocal last_phase
        with node.transaction() as session:
            take_lock(session)
            state = NodeRecord.of(session)
            deadlines.excuse_downtime(session, node.settings, state.reconciled_at)
            rounds.advance(session, node.settings)
            pruning.discard_spent_updates(session, node)
            state.reconciled_at = now()
            round_ = runs.open_round(session)
        if last_phase != (last_phase := round_ and round_.phase):
            for wakeup in (node.round_has_moved, node.job_is_new, node.version_is_promoted):
                wakeup.send()
        return while_working(round_ is not None and round_.state not in STAGE_DURING)

    def queue_jobs() -> None:
        with node.transaction() as session:
            due = leases.take_due(session)
        for job in due:
            send(queue, job)

    def call_hub() -> float | None:
        nonlocal round_is_open
        phase = check_in(node)
        round_is_open = phase is not None
        if phase:
            HubClient.of(node).wait_for_news(phase, node.settings.poll_seconds)
            return 0
        return None

    def adopt() -> float | None:
        is_validating = adoption.advance(node)
        if not round_is_open:  # During a run, the next version may come before any film does.
            serving.warm_up(node)
        return while_working(is_validating)

    def while_working(awaited: bool) -> float | None:
        return AWAITING_WORKER_SECONDS if awaited and has_worker(node) else None

    def prune() -> float:
        pruning.prune(node)
        backfill.find_age_bands(node)
        days.catch_up(node)
        truncate_wal(node.engine)  # In case a deletion could not.
        return PRUNING_SECONDS

    def sweep() -> float:
        pruning.discard_abandoned(node)
        pruning.enforce_patients_rights(node)
        return pruning.ABANDONED_SECONDS

    stop = threading.Event()
    loops: dict[str, tuple[Step, Wakeup]] = {
        "rounds": (advance_rounds, node.work_is_due),
        "broker": (queue_jobs, node.job_is_new),
        "hub": (call_hub, Wakeup()),
        "adoption": (adopt, node.version_is_promoted),
        "inbox": (lambda: scoring.score_next(node), node.image_has_arrived),
        "outbox": (Couriers(node).dispatch, node.delivery_is_due),
        "matching": (lambda: matching.match_next(node), Wakeup()),
        "pruning": (prune, Wakeup()),
        "sweeping": (sweep, Wakeup()),
    }
    for name, (step, wakeup) in loops.items():
        arguments = name, step, wakeup.for_thread(), node.settings.poll_seconds, stop
        threading.Thread(target=_repeat, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _repeat(
    name: str, step: Step, woken: threading.Event, usual: float, stop: threading.Event
) -> None:
    last_failure, pause = None, min(usual, 0.2)
    while True:
        woken.wait(pause)
        woken.clear()
        if stop.is_set():
            return
        try:
            wanted, last_failure = step(), None
            pause = usual if wanted is None else wanted
        except Exception as error:
            failure = outage_of(error) or error
            if str(failure) != last_failure and not stop.is_set():
                log.warning("%s: %s", name, failure, exc_info=not isinstance(failure, Problem))
            last_failure, pause = str(failure), usual
