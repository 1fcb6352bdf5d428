"""Which patients a model version may be asked about.

A film is a point in the space of `ml.scope.ood_detector`, and a population is the centre of its
films. A film belongs to the population whose centre is nearest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Point = NDArray[np.float32]

DIMENSIONS = 1024
RADIUS = 48.0
"""How far from its centre a population reaches. Half of its films lie within about 31."""
ALIKE = 5.0
"""Centres this close are one population. Those of children and adults lie 13 apart."""


@dataclass(frozen=True)
class Population:
    name: str
    images: int
    centre: list[float]
    ages: tuple[int, int]
    """The youngest and the oldest, in completed years, as its hospital states them."""

    @cached_property
    def point(self) -> Point:
        return np.asarray(self.centre, np.float32)

    @property
    def noise(self) -> float:
        """What the sampling error of the centre adds to any squared distance from it."""
        return DIMENSIONS / self.images

    def distance(self, point: Point, noise: float = 0) -> float:
        squared = np.square(point - self.point).sum() - self.noise - noise
        return float(np.sqrt(max(squared, 0)))

    def is_like(self, other: "Population") -> bool:
        return self.distance(other.point, other.noise) < ALIKE


@dataclass(frozen=True)
class Scope:
    covered: list[Population]
    uncovered: list[Population]
    """Known populations that the version has not been shown to work for."""

    @classmethod
    def of(cls, covered: Sequence[Population], others: Iterable[Population]) -> "Scope":
        """One of the `others` that is like a covered one would only take half of its films."""
        rivals = [other for other in others if not any(map(other.is_like, covered))]
        return cls(list(covered), rivals)

    def covers_film(self, point: Point) -> bool:
        nearest = min((each.distance(point) for each in self.covered), default=np.inf)
        return nearest <= min([RADIUS, *(each.distance(point) for each in self.uncovered)])

    def covers_population(self, population: Population) -> bool:
        return any(map(population.is_like, self.covered))

    def lost_from(self, earlier: "Scope") -> list[str]:
        return [each.name for each in earlier.covered if not self.covers_population(each)]

    def covers_age(self, years: float) -> bool:
        return any(youngest <= years < oldest + 1 for youngest, oldest in self.ages)

    @property
    def ages(self) -> list[tuple[int, int]]:
        """The covered ranges, with those that meet joined and the gaps between others kept."""
        ranges: list[tuple[int, int]] = []
        for youngest, oldest in sorted(population.ages for population in self.covered):
            if ranges and youngest <= ranges[-1][1] + 1:
                ranges[-1] = (ranges[-1][0], max(oldest, ranges[-1][1]))
            else:
                ranges.append((youngest, oldest))
        return ranges
