"""Limiting how many films are decoded at once, for the sake of the cores and of memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app.core.node import Node
from ml.runtime.cores import SERVING_THREADS

FILMS_IN_MEMORY = min(SERVING_THREADS + 1, 4)
"""The largest takes a gigabyte to decode. Any spare slot is for a viewer."""


class FilmSlots:
    def __init__(self, _node: Node) -> None:
        self.for_viewing = threading.BoundedSemaphore(FILMS_IN_MEMORY)
        self._cores = threading.BoundedSemaphore(SERVING_THREADS)
        self._queued: set[int] = set()

    @contextmanager
    def for_scoring(self) -> Iterator[None]:
        self._queued.add(threading.get_ident())
        with self._cores, self.for_viewing:
            self._queued.remove(threading.get_ident())
            yield

    def has_queue(self) -> bool:
        return bool(self._queued)
