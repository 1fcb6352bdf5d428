"""A round as the pages, the API and the member sites see it."""

from datetime import datetime

from pydantic import BaseModel, Field

from app.core.fields import HexId, Number
from app.protocol.recipe import Recipe
from app.protocol.states import RoundState, RunEnding, Stage, WorkState
from ml.evaluation.criteria import Metric
from ml.evaluation.metrics import Metrics
from ml.scope.age_bands import AgeBand


class SiteWork(BaseModel):
    site: str
    stage: Stage
    state: WorkState
    progress: float
    error: str | None


class UpdateReport(BaseModel):
    site: str
    examples: int
    loss: float | None = Field(description="Null in a private run, whose counts are noised too.")
    norm: float = Field(default=0, description="The delta's Euclidean length, as sent.")
    weight: float | None = Field(default=None, description="Its part of the mean, once bounded.")
    scale: float = Field(default=1, description="Below 1 if the delta was too long, and shortened.")


def mean_loss(updates: list[UpdateReport]) -> float | None:
    losses = [each.loss * each.examples for each in updates if each.loss is not None]
    return sum(losses) / sum(each.examples for each in updates) if losses else None


class RoundProgress(BaseModel):
    """What can change within a phase of the open round, with the work of only a few sites."""

    number: Number
    masked: bool
    joinable_until: datetime | None
    deadline: datetime | None
    sites: list[SiteWork]
    updates: list[UpdateReport] = Field(description="Of those sites, while they train.")


class SiteResult(BaseModel):
    site: str
    age_band: AgeBand | None = Field(
        default=None, description="Null for a site that is set aside, and in 0.1.0's rounds."
    )
    metrics: Metrics
    baseline: Metrics | None = Field(default=None, description="The promoted version's, there.")
    shortfall: str | None = Field(description="Why it is no evidence for these patients.")
    labels_swapped: bool = False


class Gate(BaseModel):
    """What the hub's operator asks of a version, beyond the floor and non-inferiority."""

    metric: Metric = Metric.AUC
    margin: float = Field(default=0, ge=0, le=1, description="The least gain in the metric.")
    quorum: float = Field(
        default=0.5, gt=0, le=1, description="The share of the sites able to validate that must."
    )


class Results(BaseModel):
    validation: Metrics | None = Field(
        default=None, description="The aggregate's, pooled over the age bands that it answers."
    )
    baseline: Metrics | None = Field(
        default=None, description="The promoted version's, on the same patients."
    )
    by_site: list[SiteResult] = []
    loss: float | None = Field(default=None, description="The aggregate's, over every site.")
    gate: Gate | None = None


class RoundReport(Results):
    number: Number
    state: RoundState = Field(description="`closed` when complete, whether served or held back.")
    run_id: Number
    position: int = Field(description="Within its run, from 1.")
    recipe: Recipe
    masked: bool = Field(default=False, description="Whether the hub saw only the sum.")
    started_by: str
    opened_at: datetime
    joinable_until: datetime | None
    deadline: datetime | None = Field(default=None, description="Of the stage that it is in.")
    ended_at: datetime | None
    sites: list[SiteWork]
    updates: list[UpdateReport]
    training_loss: float | None
    base_version: HexId | None = None
    version: HexId | None
    served: bool = Field(description="Whether it was promoted. Each node then tests it again.")
    outcome: str | None
    run_ending: RunEnding | None = Field(description="Set on a run's last round.")

    def with_progress(self, told: RoundProgress) -> "RoundReport":
        sites = list({(w.site, w.stage): w for w in (*self.sites, *told.sites)}.values())
        sent = {update.site: update for update in (*self.updates, *told.updates)}
        trained = (w.site for w in sites if (w.stage, w.state) == (Stage.TRAIN, WorkState.DONE))
        updates = [sent[site] for site in trained if site in sent]
        merged = {"sites": sites, "updates": updates, "training_loss": mean_loss(updates)}
        return self.model_copy(update=dict(told) | merged)

    def cut_short(self, why: str) -> "RoundReport":
        """As a hospital must see it that is no longer a member."""
        if self.ended_at:
            return self
        stopped = {"state": WorkState.CANCELLED, "error": None}
        sites = [
            w if w.state == WorkState.DONE else w.model_copy(update=stopped) for w in self.sites
        ]
        ending = {"state": RoundState.CANCELLED, "run_ending": RunEnding.CANCELLED, "outcome": why}
        return self.model_copy(update=ending | {"ended_at": self.opened_at, "sites": sites})


class RunReport(BaseModel):
    id: int
    recipe: Recipe
    started_by: str
    ending: RunEnding | None = Field(description="Null while the run is open.")
    rounds: list[int]
