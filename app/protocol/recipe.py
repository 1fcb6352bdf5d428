"""What a run does. The hub sends sites a recipe, never code."""

from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from app.core.errors import Conflict
from app.core.fields import Count, HexId, Input
from app.models.version import MAX_INPUT_SIZE, ModelVersion
from ml.imaging.film import MIN_SIDE

BatchSize = Annotated[int, Field(ge=1, le=512)]
Epochs = Annotated[int, Field(ge=1, le=100)]
InputSize = Annotated[int, Field(ge=MIN_SIDE, le=MAX_INPUT_SIZE)]
FrozenStages = Annotated[int, Field(ge=0, le=3)]
LearningRate = Annotated[float, Field(gt=0, le=1)]
Epsilon = Annotated[float, Field(ge=0.1, le=20)]


class Start(StrEnum):
    SERVED = "served"
    IMAGENET = "imagenet"
    SCRATCH = "scratch"


class Strategy(StrEnum):
    FEDAVG = "fedavg"
    FEDPROX = "fedprox"
    MEDIAN = "median"


DEFAULT_INPUT_SIZE = 224
ALL_STAGES = 4
MINUTES_AN_EPOCH = 60
SGD_LEARNING_RATE = 0.01
ADAMW_LEARNING_RATES = {Start.SERVED: 5e-5, Start.IMAGENET: 2e-4, Start.SCRATCH: 5e-4}


class _Choices(Input):
    start: Start = Start.SERVED
    from_version: HexId | None = Field(
        default=None, description="A version on the hub to start from, in place of the served one."
    )
    rounds: int = Field(default=1, ge=1, le=1000, description="T, the most rounds.")
    epochs: Epochs = Field(default=1, description="E, local epochs a round.")
    fraction: float = Field(default=1, gt=0, le=1, description="C, the share of sites a round.")
    batch_size: BatchSize = Field(default=16, description="B, for sites that have not set theirs.")
    optimizer: Literal["adamw", "sgd"] = "adamw"
    patience: int = Field(
        default=5, ge=1, le=1000, description="Stop after this many rounds with no better loss."
    )
    seed: Count = 0
    strategy: Strategy = Strategy.FEDAVG
    mu: float = Field(
        default=0.01, gt=0, le=100, description="For FedProx: how hard sites are pulled back."
    )
    masked: bool = Field(
        default=True,
        description="Whether to mask the updates, where there are three sites or more.",
    )
    epsilon: Epsilon | None = Field(
        default=None, description="Train with differential privacy, at this ε for the whole run."
    )
    quorum: int = Field(default=1, ge=1, le=10_000, description="The fewest updates for a round.")
    deadline_minutes: float | None = Field(
        default=None,
        gt=0,
        le=100_000,
        description="For each stage of a round. By default 60 for each local epoch.",
    )

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.from_version and self.start != Start.SERVED:
            raise ValueError(f"start from a version or from {self.start}, not from both")
        return self


class Recipe(_Choices):
    learning_rate: LearningRate
    input_size: InputSize
    frozen_stages: FrozenStages

    @property
    def stages_left_alone(self) -> int:
        """Private training changes the last layer only."""
        return ALL_STAGES if self.epsilon else self.frozen_stages

    @property
    def time_allowed(self) -> timedelta:
        return timedelta(minutes=self.deadline_minutes or MINUTES_AN_EPOCH * self.epochs)


class RecipeRequest(_Choices):
    model_config = ConfigDict(json_schema_extra={"examples": [{"rounds": 5, "epochs": 1}]})

    learning_rate: LearningRate | None = Field(
        default=None, description="By default, one that suits the start and the optimiser."
    )
    input_size: InputSize | None = Field(
        default=None, description="By default the served version's, or 224 for a new start."
    )
    frozen_stages: FrozenStages | None = Field(
        default=None,
        description="How many early stages keep their weights. By default 1, or 0 from scratch.",
    )

    def size_from(self, version: ModelVersion | None) -> int:
        usual = version.input_size if version and self.start == Start.SERVED else DEFAULT_INPUT_SIZE
        return self.input_size or usual

    def resolve(self, version: ModelVersion | None) -> Recipe:
        """`version` is the one that a run from the served version would start from."""
        if self.start == Start.SERVED and version is None:
            detail = "No model is served yet. Start from ImageNet or from scratch."
            raise Conflict("no_model", detail)
        rate = SGD_LEARNING_RATE if self.optimizer == "sgd" else ADAMW_LEARNING_RATES[self.start]
        defaults = {
            "learning_rate": rate,
            "input_size": self.size_from(version),
            "frozen_stages": int(self.start != Start.SCRATCH),
        }
        return Recipe.model_validate(defaults | self.model_dump(exclude_none=True))
