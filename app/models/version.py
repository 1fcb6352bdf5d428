"""What a model version is."""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from app.core.blobs import digest_of
from app.core.fields import Digest
from ml.evaluation.calibration import Calibration
from ml.evaluation.metrics import Metrics
from ml.imaging.film import MIN_SIDE
from ml.scope.populations import Scope, includes

MAX_INPUT_SIZE = 512
SHIPPED_ORIGIN = "Shipped:"


class Network(BaseModel):
    """All that decides an image's log-odds."""

    model_config = ConfigDict(frozen=True)

    weights: Digest = Field(description="The SHA-256 of the safetensors file.")
    input_size: int = Field(ge=MIN_SIDE, le=MAX_INPUT_SIZE)

    @property
    def cache_name(self) -> str:
        return f"{self.weights}.{self.input_size}"


class OperatingPoint(BaseModel):
    """How a version's log-odds become an answer for one group of patients, and on what evidence."""

    model_config = ConfigDict(frozen=True)

    ages: tuple[int, int] = Field(description="The youngest and the oldest, in completed years.")
    calibration: Calibration
    metrics: Metrics | None
    evidence: str = Field(description="Whose patients the metrics are from.")


class ModelVersion(Network):
    """Immutable: its id is a hash of all its other fields."""

    format: Literal[1, 2] = 2
    origin: str
    parent: str | None
    calibration: Calibration = Field(description="That of the first operating point.")
    metrics: Metrics | None
    measured_on: str = "validation patients"
    scope: Scope
    operating_points: list[OperatingPoint] = Field(
        default=[], description="From the youngest. Format 1 has one calibration for all its ages."
    )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def threshold(self) -> float:
        return self.calibration.threshold

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def id(self) -> str:
        # Not the threshold, whose last digit may differ between processors.
        unhashed: dict[str, Any] = {"id": True, "threshold": True}
        if self.format == 1:
            unhashed |= {"operating_points": True, "metrics": {"other_findings", "other_flagged"}}
        return digest_of(self.model_dump_json(exclude=unhashed).encode())[:12]

    @cached_property
    def points(self) -> list[OperatingPoint]:
        """The operating points, in either format."""
        shared = {"calibration": self.calibration, "metrics": self.metrics}
        return self.operating_points or [
            OperatingPoint(ages=ages, evidence=self.measured_on, **shared)
            for ages in self.scope.ages
        ]

    def point_for(self, age: float) -> OperatingPoint | None:
        return next((point for point in self.points if includes(point.ages, age)), None)

    @property
    def is_shipped(self) -> bool:
        return self.origin.startswith(SHIPPED_ORIGIN)


class LocalPoint(OperatingPoint):
    """An operating point that this hospital has fitted, for an age band on some X-ray machines."""

    machines: list[str | None] = Field(description="Null stands for films that name no machine.")
    sensitivity: float = Field(description="What the admin asked for.")
    source: str = Field(description="Which labelled studies it is refitted on.")
    prevalence: float
    prevalence_stated: bool = Field(description="If not, it is the share among the films used.")
    centre: list[float] | None

    def shares_films_with(self, other: "LocalPoint") -> bool:
        return self.ages == other.ages and not set(self.machines).isdisjoint(other.machines)

    @property
    def asked(self) -> tuple[float, float | None, str]:
        """The admin's choices, which every refit keeps."""
        return self.sensitivity, self.prevalence if self.prevalence_stated else None, self.source


class LocalValidation(BaseModel):
    """How a promoted version did on this hospital's own films."""

    passed: bool
    outcome: str
    needs_approval: bool = Field(default=False, description="It would answer less than is served.")
    metrics: Metrics | None = None
    baseline: Metrics | None = Field(default=None, description="The served version's, on the same.")
