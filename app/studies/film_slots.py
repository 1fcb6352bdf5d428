"""Limiting how many films are decoded at once, and letting predictions go first."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from app.core.node import Node
from ml.runtime.cores import SERVING_THREADS

T = TypeVar("T")

IDLE_SECONDS = 3


class FilmSlots:
    def __init__(self, _node: Node) -> None:
        self._cores = ThreadPoolExecutor(SERVING_THREADS)
        self._callers: set[int] = set()
        self._last_used = time.monotonic()

    def score(self, work: Callable[[], T]) -> T:
        """On a thread of its own for each core, which goes from one film straight to the next."""
        self._callers.add(threading.get_ident())
        try:
            return self._cores.submit(copy_context().run, work).result()
        finally:
            self.note_use()
            self._callers.remove(threading.get_ident())

    def note_use(self) -> None:
        self._last_used = time.monotonic()

    def has_spare_core(self) -> bool:
        return len(self._callers) < SERVING_THREADS

    def has_queue(self) -> bool:
        return len(self._callers) > SERVING_THREADS

    def is_idle(self) -> bool:
        return not self._callers and time.monotonic() - self._last_used > IDLE_SECONDS
