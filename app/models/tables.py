from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from app.database import Json, Table, now
from app.models.version import ModelVersion, Trial


class StoredVersion(Table):
    """The row stays for good, so that every prediction keeps its version. Weights may be pruned."""

    __tablename__ = "model_versions"

    id: Mapped[str] = mapped_column(primary_key=True)
    manifest: Mapped[Json]
    added_at: Mapped[datetime] = mapped_column(default=now)
    passed_gate: Mapped[bool] = mapped_column(default=False)
    trial_json: Mapped[Json | None]
    replaced_id: Mapped[str | None]
    """The version that this node served until it took this one. A rollback follows these."""

    @property
    def version(self) -> ModelVersion:
        return ModelVersion.model_validate(self.manifest)

    @property
    def trial(self) -> Trial | None:
        return Trial.model_validate(self.trial_json) if self.trial_json else None
