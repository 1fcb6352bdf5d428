"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Hears which share of the work is done. It cancels the work by raising."""


def ignore_progress(_share: float) -> None:
    pass


def part(progress: Progress, index: int, parts: int) -> Progress:
    """For one of several equal steps, counted from zero."""
    return lambda share: progress((index + share) / parts)


def uncounted(progress: Progress) -> Progress:
    """For work that can be interrupted, and that the progress does not count."""
    return lambda _share: progress(0)
