import secrets
from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.core.database import Json, SingleRow, Table, now
from app.protocol.recipe import Recipe
from app.protocol.reports import Results
from app.protocol.states import STAGE_DURING, RoundState, RunEnding, Stage, WorkState
from ml.federated.masking import FEWEST_SITES

AWAITED = (WorkState.WAITING, WorkState.WORKING)
OUT = tuple(state for state in WorkState if state not in (*AWAITED, WorkState.DONE))


class Site(Table):
    __tablename__ = "sites"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    own: Mapped[bool] = mapped_column(default=False)
    """Whether this is the hub's own hospital."""
    credential_hash: Mapped[str] = mapped_column(unique=True)
    joined_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
    labels_swapped: Mapped[bool] = mapped_column(default=False)
    """By the look of its latest validation."""

    # As of its last check-in.
    seen_at: Mapped[datetime | None]
    can_train: Mapped[bool] = mapped_column(default=False)
    can_validate: Mapped[bool] = mapped_column(default=False)
    signing_key: Mapped[str | None]
    most_images: Mapped[int] = mapped_column(default=0)
    automatic: Mapped[bool] = mapped_column(default=False)
    joined_run: Mapped[int | None]
    left_run: Mapped[int | None]


class Invitation(Table):
    __tablename__ = "invitations"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    secret_hash: Mapped[str] = mapped_column(unique=True)
    expires_at: Mapped[datetime]


class Run(Table):
    __tablename__ = "runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    recipe_json: Mapped[Json]
    starter_id: Mapped[int] = mapped_column(ForeignKey("sites.id"))

    starter: Mapped[Site] = relationship(lazy="joined")

    @property
    def recipe(self) -> Recipe:
        return Recipe.model_validate(self.recipe_json)


class Round(Table):
    __tablename__ = "rounds"

    number: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    position: Mapped[int]
    """Within its run, from 1."""
    state: Mapped[RoundState]
    opened_at: Mapped[datetime] = mapped_column(default=now)
    joinable_until: Mapped[datetime | None]
    deadline: Mapped[datetime | None]
    """Of the present stage."""
    ended_at: Mapped[datetime | None] = mapped_column(index=True)

    masked: Mapped[bool] = mapped_column(default=False)
    attempt: Mapped[int] = mapped_column(default=1)
    """Rises whenever a site drops out of the masking."""
    suspect_id: Mapped[int | None]
    """The site that sits out, since an earlier sum in this run was garbage."""

    base_weights: Mapped[str | None]
    base_version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))
    aggregate_weights: Mapped[str | None]
    baseline_version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))
    """The promoted version that the aggregate is scored against."""
    version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))
    results_json: Mapped[Json | None]
    served: Mapped[bool] = mapped_column(default=False)
    outcome: Mapped[str | None]
    run_ending: Mapped[RunEnding | None]
    """Set on a run's last round."""

    run: Mapped[Run] = relationship(lazy="joined")
    assignments: Mapped[list["Assignment"]] = relationship(
        order_by="Assignment.site_id", cascade="all, delete-orphan"
    )

    @property
    def is_overdue(self) -> bool:
        return self.deadline is not None and now() >= self.deadline

    @property
    def fewest_updates(self) -> int:
        return max(self.run.recipe.quorum, FEWEST_SITES if self.masked else 1)

    @property
    def phase(self) -> str:
        """Changes whenever the sites have something new to do."""
        return f"{self.number}-{self.attempt}-{self.state}{'-assigned' if self.deadline else ''}"

    @property
    def results(self) -> Results:
        return Results.model_validate(self.results_json or {})

    def work(self, stage: Stage) -> list["Assignment"]:
        return [assignment for assignment in self.assignments if assignment.stage == stage]

    def delivered(self, stage: Stage) -> list["Assignment"]:
        return [assignment for assignment in self.work(stage) if assignment.state == WorkState.DONE]

    def forget_masking(self) -> None:
        for assignment in self.work(Stage.MASK) + self.work(Stage.RELEASE):
            self.assignments.remove(assignment)

    def outstanding(self) -> list["Assignment"]:
        """The work that the round would still take."""
        return [
            assignment
            for assignment in self.assignments
            if assignment.stage == STAGE_DURING.get(self.state) and assignment.is_awaited
        ]


class Assignment(Table):
    """One site's work in one stage of a round."""

    __tablename__ = "assignments"
    __table_args__ = (Index("ix_assignments_states", "round_number", "state"),)

    round_number: Mapped[int] = mapped_column(ForeignKey("rounds.number"), primary_key=True)
    site_id: Mapped[int] = mapped_column(ForeignKey("sites.id"), primary_key=True)
    stage: Mapped[Stage] = mapped_column(primary_key=True)
    state: Mapped[WorkState] = mapped_column(default=WorkState.WAITING)
    progress: Mapped[float] = mapped_column(default=0)
    active_at: Mapped[datetime]
    """When it was assigned, and then when the site's worker was last seen at it."""
    error: Mapped[str | None]
    result: Mapped[Json | None]
    """A `DeliveredUpdate`, `MaskedUpdate`, `Release` or `Scores`, by stage."""

    site: Mapped[Site] = relationship(lazy="joined")

    @property
    def is_awaited(self) -> bool:
        return self.state in AWAITED

    @property
    def is_out(self) -> bool:
        return self.state in OUT


def new_timeline() -> str:
    return secrets.token_hex(6)


class HubState(SingleRow):
    __tablename__ = "hub_state"

    timeline: Mapped[str] = mapped_column(default=new_timeline)
    """Names this history of rounds. A restored hub takes a new one, as it will reuse numbers."""
    renamings: Mapped[int] = mapped_column(default=0)
    """How often a member has been renamed, which changes the reports of past rounds."""
    fingerprint: Mapped[str | None]
    """Of the members' names and keys, to spare check-ins from listing them. None once changed."""
