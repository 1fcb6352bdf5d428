"""What a reader is told of an operating point: how its results have performed, and on whom."""

from dataclasses import dataclass
from typing import Self

from app.models.version import LocalPoint, OperatingPoint
from ml.evaluation.metrics import Metrics


@dataclass(frozen=True)
class Evidence:
    ages: tuple[int, int]
    whose: str
    metrics: Metrics | None
    prevalence: float | None
    """Only if an admin has stated it. Without it, a probability says nothing of one patient."""

    @classmethod
    def of(cls, point: OperatingPoint) -> Self:
        prevalence = (
            point.prevalence if isinstance(point, LocalPoint) and point.prevalence_stated else None
        )
        return cls(point.ages, point.evidence, point.metrics, prevalence)
