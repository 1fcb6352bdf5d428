"""Keeping a process small, and quick to start."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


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
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
