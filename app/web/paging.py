"""Showing a long list a page at a time. `paging.html` draws the links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Query

T = TypeVar("T")

ROWS = 25
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    number: int
    count: int
    """Of pages."""


def page_of(newest_first: Sequence[T], number: int) -> Page[T]:
    """A number past the end gives the last page."""
    count = max(math.ceil(len(newest_first) / ROWS), 1)
    number = min(number, count)
    return Page(newest_first[(number - 1) * ROWS : number * ROWS], number, count)
