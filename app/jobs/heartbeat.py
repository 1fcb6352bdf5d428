"""The worker's sign of life, for `pneumofed doctor` and the metrics."""

import threading
from contextlib import suppress
from dataclasses import asdict

from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError

from app.database import now
from app.node import Node
from app.node_state import NodeState
from ml import hardware

SECONDS = 5


def keep_beating(node: Node, stopping: threading.Event) -> None:
    def beat(**values: object) -> None:
        with suppress(SQLAlchemyError), node.transaction() as session:
            session.execute(update(NodeState).values(values))

    found = asdict(hardware.survey())
    while not stopping.is_set():
        beat(worker_seen_at=now(), worker_hardware=found)
        stopping.wait(SECONDS)
    beat(worker_seen_at=None)
