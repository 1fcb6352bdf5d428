"""Keeping scored films. One thread does it, and under load it commits several at once."""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import insert

from app.database import now
from app.node import Node
from app.outages import outage_of
from app.studies import archive, cohorts, worklist
from app.studies.archive import Arrival
from app.studies.states import Result
from app.studies.tables import Prediction
from ml.labels import Label
from ml.refusals import NotFrontalChest

MOST_AT_ONCE = 16
LINGER_SECONDS = 0.1
"""The longest that a film waits for others to share its commit."""

_ADD_PREDICTION = insert(Prediction)


@dataclass(frozen=True)
class Reading:
    """A row of `Prediction`, before it has a study."""

    model_version: str
    threshold: float
    requested_by: str
    age_years: float | None
    label: Label | None = None
    probability: float | None = None
    reason: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Scored:
    node: Node
    arrival: Arrival
    reading: Reading
    study_id: Future[str]
    """Set once the film and its reading are safe on the disk."""


class Keeper:
    def __init__(self, has_backlog: Callable[[], bool]) -> None:
        """A commit waits for more films only while others queue for the cores anyway."""
        self._has_backlog = has_backlog
        self._waiting = queue.SimpleQueue[Scored]()
        threading.Thread(target=self._run, name="keeper", daemon=True).start()

    def keep(self, scored: Scored) -> None:
        self._waiting.put(scored)

    def _run(self) -> None:
        while True:
            for node, batch in itertools.groupby(self._next_batch(), lambda each: each.node):
                _settle(node, list(batch))

    def _next_batch(self) -> list[Scored]:
        batch = [self._waiting.get()]
        deadline = time.monotonic() + LINGER_SECONDS
        with suppress(queue.Empty):
            while len(batch) < MOST_AT_ONCE:
                patience = deadline - time.monotonic() if self._has_backlog() else 0
                batch.append(self._waiting.get(timeout=max(patience, 0)))
        return batch


def _settle(node: Node, batch: Sequence[Scored]) -> None:
    try:
        study_ids = _commit(node, batch)
    except Exception as error:
        if len(batch) > 1 and not outage_of(error):
            for each in batch:  # So that only the film that caused it fails.
                _settle(node, [each])
            return
        for each in batch:
            each.arrival.close()
            each.study_id.set_exception(error)
    else:
        for each, study_id in zip(batch, study_ids, strict=True):
            each.arrival.close()
            each.study_id.set_result(study_id)


def _commit(node: Node, batch: Sequence[Scored]) -> list[str]:
    with node.transaction() as session:
        studies, rows = archive.store(session, node, [each.arrival for each in batch]), []
        for each, study in zip(batch, studies, strict=True):
            reading, study.read_at = each.reading, now()
            study.result = Result(reading.label or Result.NOT_SCORED)
            study.priority = worklist.priority(study.result, reading.probability)
            study.frontal_chest &= reading.reason != NotFrontalChest.reason
            cohorts.place(session, study)
            link = {"study_id": study.id, "file_name": each.arrival.file_name}
            rows.append({**vars(reading), **link, "made_at": study.read_at})
        session.flush()
        session.connection().execute(_ADD_PREDICTION, rows)
    return [study.id for study in studies]
