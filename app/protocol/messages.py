"""Everything that passes between a site and its hub, apart from tensors."""

from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, BaseModel, Field

from app.core.fields import Count, Digest, HexId, Input, Name, Number
from app.models.version import ModelVersion, Network
from app.protocol.recipe import Epochs, InputSize, Recipe
from app.protocol.reports import RoundReport
from app.protocol.states import Stage
from ml.evaluation.metrics import BINS, Tally
from ml.federated.bounds import Share
from ml.patients import MIN_PATIENTS
from ml.scope.age_bands import AgeBand
from ml.scope.populations import DIMENSIONS

PROTOCOL = "2"
"""Both sides send it in `PROTOCOL_HEADER`. It rises when a message changes."""
PROTOCOL_HEADER = "Pneumofed-Protocol"
MAX_WEIGHTS_BYTES = 50_000_000
"""The network's 11.3 million parameters take 45 MB in fp32."""
MAX_IMAGES = 10_000_000


class Redemption(Input):
    secret: str


class Greeting(BaseModel):
    name: Name


class Admission(Greeting):
    credential: str
    timeline: HexId


class Agreement(Protocol):
    """What a hospital's admins have agreed to, as kept at the site and repeated to the hub."""

    @property
    def automatic(self) -> bool: ...
    @property
    def joined_run(self) -> int | None: ...
    @property
    def left_run(self) -> int | None: ...


def agrees_to(consent: Agreement, run_id: int) -> bool:
    return consent.left_run != run_id and (consent.automatic or consent.joined_run == run_id)


class Limits(Input, from_attributes=True):
    """The most that a hospital's admins let a run ask of it."""

    max_epochs: Epochs
    max_input_size: InputSize

    def objection(self, input_size: int, epochs: int = 1) -> str | None:
        if epochs > self.max_epochs:
            return f"It asks for {epochs} local epochs, and the limit is {self.max_epochs}."
        if input_size > self.max_input_size:
            return f"It asks for {input_size} px, and the limit is {self.max_input_size}."
        return None

    def objection_to(self, order: "TrainingOrder | ValidationOrder") -> str | None:
        if isinstance(order, TrainingOrder):
            return self.objection(order.recipe.input_size, order.recipe.epochs)
        networks = filter(None, (order.candidate, order.baseline))
        return self.objection(max(network.input_size for network in networks))


class WorkStatus(Input):
    round_number: Number
    stage: Stage
    state: Literal["waiting", "working", "failed"]
    progress: float = Field(ge=0, le=1)
    error: str | None = Field(description="Why it failed, or what it is waiting out.")


class CheckIn(Input):
    can_train: bool
    can_validate: bool
    most_images: Count = Field(description="Its training images, rounded up to a power of two.")
    limits: Limits
    automatic: bool
    joined_run: Number | None = None
    left_run: Number | None = None
    knows: HexId | None = Field(default=None, description="The promoted version, as last heard.")
    timeline: HexId | None = None
    work: WorkStatus | None = None
    history_through: Count | None = Field(
        default=None, description="The last ended round that the site has; null asks for none."
    )


class TrainingOrder(BaseModel):
    stage: Literal[Stage.TRAIN] = Stage.TRAIN
    round_number: Number
    run_id: Number
    position: Number
    recipe: Recipe
    weights: Digest
    seed: int
    last_accepted: Digest | None = Field(
        description="The site's latest update in this run, whose rounding error it now carries."
    )


class ValidationOrder(BaseModel):
    stage: Literal[Stage.VALIDATE] = Stage.VALIDATE
    round_number: Number
    candidate: Network
    baseline: Network | None


class Briefing(Greeting):
    """The hub's answer to a check-in."""

    timeline: HexId = Field(description="When it changes, the history starts over.")
    phase: str | None = Field(max_length=80, description="The open round's, to await news with.")
    order: TrainingOrder | ValidationOrder | None
    promoted: ModelVersion | None = Field(description="Null if the site knows it already.")
    history: list[RoundReport]


class Origin(BaseModel):
    base: Digest | None = Field(description="A site that has these needs only the step.")


class Opening(BaseModel):
    """Where a hospital that asked to train will do so."""

    run_id: Number
    round_number: Number
    new: bool = Field(description="False if a run was open already; its recipe then applies.")


class UpdateClaim(Input):
    base: Digest = Field(description="The weights that it was trained from.")
    examples: int = Field(ge=MIN_PATIENTS, le=MAX_IMAGES)
    loss: float = Field(ge=0, le=1e9)


class DeliveredUpdate(BaseModel):
    examples: int
    loss: float
    delta: Digest
    norm: float = 0
    share: Share | None = None
    """Set once the round has all its updates."""


class Receipt(BaseModel):
    repeated: bool = Field(description="True if the hub had this very delivery already.")


def _plausible(tally: Tally) -> Tally:
    for counts in (tally.normal, tally.pneumonia, tally.other):
        if len(counts) != BINS or min(counts) < 0 or sum(counts) > MAX_IMAGES:
            raise ValueError(f"each class needs {BINS} counts, of {MAX_IMAGES} images at most")
    if not tally.images:
        raise ValueError("a tally needs at least one image")
    if not 0 <= tally.loss_sum <= 1e15:
        raise ValueError("the loss must be a finite number, and not negative")
    return tally


PlausibleTally = Annotated[Tally, AfterValidator(_plausible)]


class CohortScores(Input):
    """Of a site's held-back patients in one age band."""

    candidate: PlausibleTally = Field(description="By the aggregate.")
    baseline: PlausibleTally | None = Field(description="By the promoted version.")
    centre: list[Annotated[float, Field(ge=-1e4, le=1e4)]] = Field(
        min_length=DIMENSIONS, max_length=DIMENSIONS, description="The mean of the scope features."
    )


class Scores(Input):
    weights: Digest | None = Field(default=None, description="The aggregate that was scored.")
    cohorts: dict[AgeBand, CohortScores] = Field(min_length=1)
