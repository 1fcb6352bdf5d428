"""The worker's sign of life, for `pneumofed doctor` and the metrics."""

import threading
from contextlib import suppress
from dataclasses import asdict

from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError

from app.core.database import now
from app.core.node import Node
from app.core.tables import is_alive
from app.jobs.tables import WorkerStatus
from ml.training.survey import survey

SECONDS = 5


def keep_beating(node: Node, stopping: threading.Event) -> None:
    def beat(**values: object) -> None:
        with suppress(SQLAlchemyError), node.transaction() as session:
            session.execute(update(WorkerStatus).values(values))

    # On its own thread, since a GPU can take longer to answer than a worker may be silent.
    found: dict[str, object] = {}
    threading.Thread(target=lambda: found.update(hardware=asdict(survey())), daemon=True).start()
    while not stopping.is_set():
        beat(seen_at=now(), **found)
        stopping.wait(SECONDS)
    beat(seen_at=None)


def has_worker(node: Node) -> bool:
    with node.transaction() as session:
        return is_alive(WorkerStatus.of(session).seen_at)
