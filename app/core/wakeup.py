"""Waking this process's loops early. They also poll, so a missed wake-up only costs time."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator


class Wakeup:
    def __init__(self) -> None:
        self._listeners: set[Callable[[], object]] = set()

    def send(self) -> None:
        for wake in self._listeners.copy():
            wake()

    def for_thread(self) -> threading.Event:
        woken = threading.Event()
        self._listeners.add(woken.set)
        return woken

    @contextlib.contextmanager
    def for_task(self) -> Iterator[asyncio.Event]:
        woken = asyncio.Event()
        wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
        self._listeners.add(wake)
        try:
            yield woken
        finally:
            self._listeners.remove(wake)
