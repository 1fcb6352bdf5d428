"""Sharing the processor among the films that are being read."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from ml.hardware import SERVING_THREADS

P = ParamSpec("P")
T = TypeVar("T")

FILMS_AT_ONCE = min(SERVING_THREADS + 1, 4)
"""The largest takes a gigabyte to decode. Any spare place is for an import or a heat map."""

_places = threading.BoundedSemaphore(FILMS_AT_ONCE)
_holders: set[int] = set()
_helpers = ThreadPoolExecutor(max(SERVING_THREADS - 1, 1))
"""With more, one would take the classifier's core."""


@contextmanager
def holding_a_film() -> Iterator[None]:
    with _places:
        _holders.add(threading.get_ident())
        try:
            yield
        finally:
            _holders.remove(threading.get_ident())


def is_only_film() -> bool:
    return len(_holders) <= 1


def beside(work: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> Future[T]:
    """On another core if this is the only film. With more, the handover would only cost time."""
    if is_only_film():
        return _helpers.submit(work, *arguments, **options)
    done = Future[T]()
    try:
        done.set_result(work(*arguments, **options))
    except Exception as error:
        done.set_exception(error)
    return done
