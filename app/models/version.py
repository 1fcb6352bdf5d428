"""What a model version is."""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from app.core.blobs import digest_of
from app.core.fields import Digest
from ml.evaluation.calibration import Calibration
from ml.evaluation.metrics import Metrics
from ml.imaging.film import MIN_SIDE
from ml.scope.populations import Scope

MAX_INPUT_SIZE = 512


class Network(BaseModel):
    """All that decides an image's log-odds."""

    model_config = ConfigDict(frozen=True)

    weights: Digest = Field(description="The SHA-256 of the safetensors file.")
    input_size: int = Field(ge=MIN_SIDE, le=MAX_INPUT_SIZE)


class ModelVersion(Network):
    """Immutable: its id is a hash of all its other fields."""

    format: Literal[1] = 1
    origin: str
    parent: str | None
    calibration: Calibration
    metrics: Metrics | None
    measured_on: str = "validation patients"
    scope: Scope

    @computed_field  # type: ignore[prop-decorator]
    @property
    def threshold(self) -> float:
        return self.calibration.threshold

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def id(self) -> str:
        # Not the threshold, whose last digit may differ between processors.
        return digest_of(self.model_dump_json(exclude={"id", "threshold"}).encode())[:12]


class LocalValidation(BaseModel):
    """How a promoted version did on this hospital's own validation patients."""

    passed: bool
    outcome: str
    metrics: Metrics | None = None
    baseline: Metrics | None = Field(default=None, description="The served version's, on the same.")
