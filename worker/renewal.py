"""The worker starts afresh once its work is over.

Nothing else unloads PyTorch, or frees a GPU of its context. It keeps its process id, so neither
`pneumofed serve`, Docker nor systemd sees it end.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.core.node import Node
from app.jobs.tables import Job, JobState
from app.operations import training

QUIET_SECONDS = 10
"""Long enough for a run's last version to be tried, or for the next run of a script to begin."""


class Activity:
    """The tasks that this process is running, and when the last one ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._ended_at: float | None = None

    @contextmanager
    def task(self) -> Iterator[None]:
        with self._lock:
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running, self._ended_at = self._running - 1, time.monotonic()

    def has_ended(self, seconds_ago: float) -> bool:
        with self._lock:
            ended_at = None if self._running else self._ended_at
        return ended_at is not None and time.monotonic() - ended_at >= seconds_ago


def is_due(node: Node, activity: Activity, quiet_seconds: float = QUIET_SECONDS) -> bool:
    """Never during a run, whose rounds would each have to load PyTorch again."""
    if not activity.has_ended(quiet_seconds):
        return False
    unfinished = select(Job.id).where(Job.state.in_([JobState.QUEUED, JobState.RUNNING]))
    with suppress(SQLAlchemyError), node.transaction() as session:
        return session.scalar(unfinished.limit(1)) is None and not training.has_open_round(session)
    return False


def wait_until_due(node: Node, activity: Activity, stopping: threading.Event) -> bool:
    """False if the worker is stopped first."""
    while not stopping.wait(node.settings.poll_seconds):
        if is_due(node, activity):
            return True
    return False
