"""What a site and its hub say to each other. Orders and updates have modules of their own."""

from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, BaseModel, Field

from app.core.fields import Count, Digest, HexId, Input, Name, Number
from app.models.version import ModelVersion
from app.protocol.orders import Order
from app.protocol.reports import RoundProgress, RoundReport
from app.protocol.states import Stage
from app.protocol.updates import MAX_IMAGES
from ml.evaluation.metrics import BINS, Tally
from ml.scope.age_bands import AgeBand
from ml.scope.populations import DIMENSIONS

PROTOCOL = "3"
"""Both sides send it in `PROTOCOL_HEADER`. It rises when a message changes."""
PROTOCOL_HEADER = "Pneumofed-Protocol"
MAX_WEIGHTS_BYTES = 50_000_000
"""The network's 11.3 million parameters take 45 MB in fp32."""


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


class WorkStatus(Input):
    round_number: Number
    stage: Stage
    attempt: Number = 1
    state: Literal["waiting", "working", "failed", "declined"]
    progress: float = Field(ge=0, le=1)
    error: str | None = Field(description="Why it failed or declined, or what it is waiting out.")


class Bookmark(Input):
    """How far a member's copy of the rounds has come. It sends back the last that it was given."""

    ended_through: Count = Field(default=0, description="The last ended round that it has.")
    renamings: Count = Field(default=0, description="After a renaming, every round is sent anew.")
    phase: str | None = Field(default=None, max_length=80, description="Of its open round.")
    last_site: Count = Field(default=0, description="The last whose progress it was told.")


class RoundNews(BaseModel):
    reports: list[RoundReport]
    progress: RoundProgress | None = Field(default=None, description="If it has the open round.")
    bookmark: Bookmark


class CheckIn(Input):
    can_train: bool
    can_validate: bool
    most_images: Count = Field(description="Its training images, rounded up to a power of two.")
    signing_key: Digest
    fingerprint: str | None = Field(default=None, description="Of the members, as last heard.")
    automatic: bool
    joined_run: Number | None = None
    left_run: Number | None = None
    knows: HexId | None = Field(default=None, description="The promoted version, as last heard.")
    timeline: HexId | None = None
    work: WorkStatus | None = None
    bookmark: Bookmark | None = Field(default=None, description="Null asks for no rounds.")


class Briefing(Greeting):
    """The hub's answer to a check-in."""

    timeline: HexId = Field(description="When it changes, the history starts over.")
    phase: str | None = Field(max_length=80, description="The open round's, to await news with.")
    order: Order | None
    carry_on: bool = Field(description="The site's `work` is still wanted, so no order is sent.")
    members: dict[Name, Digest] | None = Field(
        description="Each one's signing key. Null if the site knows them already."
    )
    promoted: ModelVersion | None = Field(description="Null if the site knows it already.")
    rounds: RoundNews | None


class Origin(BaseModel):
    base: Digest | None = Field(description="A site that has these needs only the step.")


class Opening(BaseModel):
    """Where a hospital that asked to train will do so."""

    run_id: Number
    round_number: Number
    new: bool = Field(description="False if a run was open already; its recipe then applies.")


class Receipt(BaseModel):
    repeated: bool = Field(
        description="True if the hub had this delivery already, or no longer needs it."
    )


def _plausible(tally: Tally) -> Tally:
    for counts in (tally.normal, tally.pneumonia, tally.other):
        if len(counts) != BINS or min(counts) < 0 or sum(counts) > MAX_IMAGES:
            raise ValueError(f"each class needs {BINS} counts, of {MAX_IMAGES} images at most")
    if not tally.images:
        raise ValueError("a tally needs at least one image")
    return tally.coarse()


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
