"""Keeping the memory that decoding takes bounded, however many large films come at once."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import numpy as np

from ml.refusals import TooLarge

FOR_PIXELS = 1_200_000_000
FOR_FILES = 100_000_000
_STRIP_PIXELS = 2**16
_is_stored = ContextVar("is_stored", default=False)


class Budget:
    """Bytes that threads reserve. Each waits its turn, so small requests starve no large one."""

    def __init__(self, size: int) -> None:
        self._free, self._released, self._turn = size, threading.Condition(), threading.Lock()

    @contextmanager
    def reserved(self, size: int) -> Iterator[None]:
        with self._turn, self._released:
            self._released.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._released:
                self._free += size
                self._released.notify()


def for_file(size: int) -> AbstractContextManager[None]:
    """From before a file is read until its film is let go. Take it before `for_pixels`."""
    return _budget(FOR_FILES).reserved(min(size, FOR_FILES))


def for_pixels(size: float) -> AbstractContextManager[None]:
    if size > FOR_PIXELS and not _is_stored.get():
        raise TooLarge(
            f"Decoding the image would take more than {FOR_PIXELS / 1e9:g} GB of memory. "
            "Send it smaller, in grey, or in another format."
        )
    return _budget(FOR_PIXELS).reserved(min(int(size), FOR_PIXELS))


@contextmanager
def however_large() -> Iterator[None]:
    """For stored films, which an earlier release took in without this limit."""
    token = _is_stored.set(True)
    try:
        yield
    finally:
        _is_stored.reset(token)


@functools.cache
def _budget(size: int) -> Budget:
    """Memory belongs to the process, so all its threads share these."""
    return Budget(size)


def strips(height: int, width: int) -> list[slice]:
    """Rows, few enough at a time to stay in the processor's cache."""
    rows = max(_STRIP_PIXELS // width, 1)
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def by_strips(height: int, width: int, rows_of: Callable[[slice], np.ndarray]) -> np.ndarray:
    """An array made strip by strip, so that its steps need no copies of the whole."""
    first, *others = strips(height, width)
    top = rows_of(first)
    whole = np.empty((height, *top.shape[1:]), top.dtype)
    whole[first] = top
    for rows in others:
        whole[rows] = rows_of(rows)
    return whole
