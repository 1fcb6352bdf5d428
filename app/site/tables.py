from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Json, SingleRow, Table


class MirroredRound(Table):
    """A member's copy of one of its hub's rounds, so that the history shows without the hub."""

    __tablename__ = "mirrored_rounds"

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    ended: Mapped[bool]
    report: Mapped[Json]


class Membership(SingleRow):
    """Which hub this hospital follows, and as whom."""

    __tablename__ = "membership"

    hub_url: Mapped[str | None]
    """None while this node is its own hub."""
    hub_certificate: Mapped[str | None]
    """The only one trusted for the hub. None if a certificate authority vouches for it."""
    hub_error: Mapped[str | None]
    timeline: Mapped[str | None]
    """The hub's timeline when its rounds were last copied here."""
    site_name: Mapped[str]
    site_credential: Mapped[str]
    """The only secret kept readable, because the node has to present it."""

    @property
    def is_hub(self) -> bool:
        return self.hub_url is None


class Consent(SingleRow):
    """What this hospital's admins have agreed to train in."""

    __tablename__ = "consent"

    automatic: Mapped[bool] = mapped_column(default=False)
    joined_run: Mapped[int | None]
    left_run: Mapped[int | None]
    batch_size: Mapped[int | None]
    max_epochs: Mapped[int] = mapped_column(default=20)
    max_input_size: Mapped[int] = mapped_column(default=384)
