"""Drawing films for readers, in a way that cannot hold up predictions or pile up."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

from app.core.node import Node
from app.studies.film_slots import FilmSlots
from app.web.dependencies import this_node
from ml.runtime.cores import SERVING_THREADS

T = TypeVar("T")


class Lane:
    """Requests wait on the event loop, and one whose client has left by its turn is dropped."""

    def __init__(self, threads: int) -> None:
        self._turns = asyncio.Semaphore(threads)
        self._pool = ThreadPoolExecutor(threads, initializer=_yield_to_predictions)

    async def draw(self, request: Request, work: Callable[[], T]) -> T:
        async with self._turns:
            if await request.is_disconnected():
                raise ClientDisconnect
            this_node(request).service(FilmSlots).note_use()
            return await asyncio.wrap_future(self._pool.submit(work))


class Lanes:
    """A whole film takes seconds, so it must not stand in front of the next study's preview."""

    def __init__(self, _node: Node) -> None:
        self.previews, self.whole_films = Lane(max(SERVING_THREADS // 2, 1)), Lane(1)


def _yield_to_predictions() -> None:
    if sys.platform == "linux":  # Elsewhere a priority holds for the whole process.
        os.nice(5)
