"""Waking this process's loops early. They also look by the clock, so a missed ring costs time."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator


class Bell:
    def __init__(self) -> None:
        self._listeners: set[Callable[[], object]] = set()

    def ring(self) -> None:
        for wake in self._listeners.copy():
            wake()

    def heard_by_thread(self) -> threading.Event:
        heard = threading.Event()
        self._listeners.add(heard.set)
        return heard

    @contextlib.contextmanager
    def heard_by_task(self) -> Iterator[asyncio.Event]:
        heard = asyncio.Event()
        wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, heard.set)
        self._listeners.add(wake)
        try:
            yield heard
        finally:
            self._listeners.remove(wake)
