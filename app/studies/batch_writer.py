"""Committing the work of several threads together, since each commit waits for the disk.

It has no thread of its own. The first caller leads, and commits for those who arrive meanwhile.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy.orm import Session

from app.core.database import act_as
from app.core.lock import take_lock
from app.core.node import Node
from app.core.outages import outage_of

T = TypeVar("T")

BATCH_SIZE = 16
LINGER_SECONDS = 0.1


@dataclass(frozen=True)
class _Write:
    actor: str
    run: Callable[[Session], Any]
    result: Future[Any] = field(default_factory=Future)


class BatchWriter:
    def __init__(
        self,
        node: Node,
        expects_more: Callable[[], bool],
        batch_size: int = BATCH_SIZE,
        linger_seconds: float = LINGER_SECONDS,
    ) -> None:
        """A commit waits for more writes only while `expects_more()`, so a lone one is quick."""
        self._node, self._expects_more = node, expects_more
        self._batch_size, self._linger_seconds = batch_size, linger_seconds
        self._waiting: list[_Write] = []
        self._arrivals = threading.Condition()
        self._committing = threading.Lock()

    def commit(self, actor: str, run: Callable[[Session], T]) -> T:
        """Calls `run` under the node's lock, and returns its result once that is on disk."""
        write = _Write(actor, run)
        with self._arrivals:
            self._waiting.append(write)
            leads = len(self._waiting) == 1
            self._arrivals.notify()
        if leads:
            with self._committing:
                self._settle(self._gather())
        result: T = write.result.result()
        return result

    def _gather(self) -> list[_Write]:
        def is_complete() -> bool:
            return len(self._waiting) >= self._batch_size or not self._expects_more()

        with self._arrivals:
            self._arrivals.wait_for(is_complete, self._linger_seconds)
            batch, self._waiting = self._waiting, []
        return batch

    def _settle(self, batch: Sequence[_Write]) -> None:
        try:
            results = self._run(batch)
        except Exception as error:
            for write in batch:
                if len(batch) > 1 and not outage_of(error):
                    self._settle([write])  # So that only the write that caused it fails.
                else:
                    write.result.set_exception(error)
        else:
            for write, result in zip(batch, results, strict=True):
                write.result.set_result(result)

    def _run(self, batch: Sequence[_Write]) -> list[Any]:
        with self._node.transaction() as session:
            take_lock(session)
            results = []
            for write in batch:
                act_as(session, write.actor)
                results.append(write.run(session))
        return results
