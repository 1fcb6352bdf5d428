"""Which patients a model version may be asked about.

A film is a point in the space of `ml.scope.ood_detector`, and a population is the centre of its
films, with their ages.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Point = NDArray[np.float32]

DIMENSIONS = 1024


@dataclass(frozen=True)
class Population:
    name: str
    images: int
    centre: list[float]
    ages: tuple[int, int]
    """The youngest and the oldest, in completed years."""


@dataclass(frozen=True)
class Scope:
    covered: list[Population]
    uncovered: list[Population] = field(default_factory=list)
    """Unused. Versions of format 1 have it, and it is part of their ids."""

    def centres(self, age: float) -> list[list[float]]:
        """Of the covered populations that have patients of this age."""
        return [each.centre for each in self.covered if includes(each.ages, age)]

    @property
    def ages(self) -> list[tuple[int, int]]:
        return joined(population.ages for population in self.covered)


def includes(ages: tuple[int, int], years: float) -> bool:
    youngest, oldest = ages
    return youngest <= years < oldest + 1


def joined(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Ranges of ages that meet become one, and the gaps between others are kept."""
    whole: list[tuple[int, int]] = []
    for youngest, oldest in sorted(ranges):
        if whole and youngest <= whole[-1][1] + 1:
            whole[-1] = (whole[-1][0], max(oldest, whole[-1][1]))
        else:
            whole.append((youngest, oldest))
    return whole


def centre_of(points: Sequence[Point]) -> list[float]:
    return [round(value, 2) for value in np.mean(points, axis=0).tolist()]
