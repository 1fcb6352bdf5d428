"""Limiting how many films are decoded at once, for the sake of the cores and of memory."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from app.core.node import Node
from ml.runtime.cores import SERVING_THREADS

T = TypeVar("T")

FILMS_IN_MEMORY = min(SERVING_THREADS + 1, 4)
"""The largest takes a gigabyte to decode. Any spare slot is for a viewer."""


class FilmSlots:
    def __init__(self, _node: Node) -> None:
        self.for_viewing = threading.BoundedSemaphore(FILMS_IN_MEMORY)
        self._cores = ThreadPoolExecutor(SERVING_THREADS)
        self._callers: set[int] = set()

    def score(self, work: Callable[[], T]) -> T:
        """On a thread of its own for each core, which goes from one film straight to the next."""

        def in_a_slot() -> T:
            with self.for_viewing:
                return work()

        self._callers.add(threading.get_ident())
        try:
            return self._cores.submit(in_a_slot).result()
        finally:
            self._callers.remove(threading.get_ident())

    def has_spare_core(self) -> bool:
        return len(self._callers) < SERVING_THREADS

    def has_queue(self) -> bool:
        return len(self._callers) > SERVING_THREADS
