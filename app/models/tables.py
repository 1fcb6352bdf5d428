from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Json, SingleRow, Table, now
from app.models.version import LocalValidation, ModelVersion


class StoredVersion(Table):
    """The row stays for good, so that every prediction keeps its version. Weights may be pruned."""

    __tablename__ = "model_versions"
    # Whatever goes through all versions reads this index, and not their large manifests.
    __table_args__ = (
        Index("ix_model_versions_outline", "added_at", "id", "weights", "parent_id", "replaced_id"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    manifest: Mapped[Json]
    weights: Mapped[str]
    parent_id: Mapped[str | None]
    """Both as in the manifest."""
    added_at: Mapped[datetime] = mapped_column(default=now)
    passed_gate: Mapped[bool] = mapped_column(default=False)
    local_validation_json: Mapped[Json | None] = mapped_column("trial_json")
    replaced_id: Mapped[str | None]
    """The version that this node served until it took this one. A rollback follows these."""

    @property
    def version(self) -> ModelVersion:
        return ModelVersion.model_validate(self.manifest)

    @property
    def local_validation(self) -> LocalValidation | None:
        return (
            LocalValidation.model_validate(self.local_validation_json)
            if self.local_validation_json
            else None
        )


class ServingState(SingleRow):
    __tablename__ = "serving_state"

    promoted_version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))
    """The federation's version: the last that passed the hub's gate."""
    served_version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))
    """This node's. It follows the federation's once that has passed here, unless it is pinned."""
    pinned: Mapped[bool] = mapped_column(default=False)
    shadow: Mapped[bool] = mapped_column(default=False)
    """Whether results stay hidden until the study has its verdict."""


class StatedAges(SingleRow):
    """The range of this hospital's patients' ages, if an admin has stated it."""

    __tablename__ = "stated_ages"

    youngest: Mapped[int | None]
    oldest: Mapped[int | None]

    @property
    def range(self) -> tuple[int, int] | None:
        return (
            None if self.youngest is None or self.oldest is None else (self.youngest, self.oldest)
        )


class StoredPoint(Table):
    """A local operating point. The row stays for good, since predictions refer to it."""

    __tablename__ = "operating_points"

    id: Mapped[int] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("model_versions.id"), index=True)
    point_json: Mapped[Json]
    applied_by: Mapped[str]
    applied_at: Mapped[datetime]
    """The same for points that were applied together."""
    reverted_at: Mapped[datetime | None]
