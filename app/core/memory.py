"""Keeping a process small, and quick to start."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_ARENA_MAX = -8


def spare_numpy_its_threads() -> None:
    """Call before importing it. Our products are small, and its threads spin while they wait."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules stay for good, so the garbage collector need not look through them, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def give_back() -> None:
    """glibc keeps what has been freed, for the next use."""
    gc.collect()
    _call_glibc("malloc_trim", 0)


def use_one_heap() -> None:
    """Call before starting threads, whose own heaps `give_back` could not shrink."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
