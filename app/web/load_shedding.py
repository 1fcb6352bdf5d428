"""Turning requests away early, so that a node under too much load stays quick and small."""

from app.core.errors import Unavailable

OVERLOADED = "The node has more films than it can read now. Try again shortly."


class LoadShedder:
    """Counts the requests inside. It is entered only on the event loop, and so needs no lock."""

    def __init__(self, most: int) -> None:
        self._most, self._inside = most, 0

    def __enter__(self) -> None:
        if self._inside >= self._most:
            raise Unavailable("overloaded", OVERLOADED, retry_seconds=1)
        self._inside += 1

    def __exit__(self, *_: object) -> None:
        self._inside -= 1
