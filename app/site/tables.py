from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Json, SingleRow, Table, now
from app.protocol import signing


class MirroredRound(Table):
    """A member's copy of one of its hub's rounds, so that the history shows without the hub."""

    __tablename__ = "mirrored_rounds"

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    ended: Mapped[bool]
    report: Mapped[Json]


class ArchivedRound(Table):
    """A round of a hub that this hospital has left."""

    __tablename__ = "archived_rounds"

    id: Mapped[int] = mapped_column(primary_key=True)
    hub_url: Mapped[str]
    report: Mapped[Json]


class MemberKey(Table):
    """A hospital's signing key, pinned when the hub first listed it."""

    __tablename__ = "member_keys"

    name: Mapped[str] = mapped_column(primary_key=True)
    pinned: Mapped[str]
    listed: Mapped[str | None]
    """As the hub gives it now. None once the hospital is no longer a member."""
    confirmed: Mapped[bool] = mapped_column(default=False)

    @property
    def has_changed(self) -> bool:
        return self.listed != self.pinned


class MaskedBase(Table):
    """Weights from which this hospital has sent a masked update."""

    __tablename__ = "masked_bases"

    digest: Mapped[str] = mapped_column(primary_key=True)


class PrivacyCharge(Table):
    """A row of the ledger: what one private round cost, or what an admin stated after a restore."""

    __tablename__ = "privacy_charges"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    round_number: Mapped[int | None]
    """None for a stated total, which stands for all the rows before it."""
    mechanism: Mapped[Json]
    total_epsilon: Mapped[float]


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
    bookmark: Mapped[Json | None]
    """The `Bookmark` of that copy."""
    site_name: Mapped[str]
    site_credential: Mapped[str]
    """Kept readable, because the node has to present it."""
    signing_key: Mapped[str] = mapped_column(default=signing.new_private_key)
    """The private half. It stays the same from hub to hub."""
    is_revoked: Mapped[bool] = mapped_column(default=False)
    untold_hub: Mapped[str | None]
    """A hub that this hospital has left, and that could not be told so."""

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

    allow_unmasked: Mapped[bool] = mapped_column(default=False)
    require_confirmed: Mapped[bool] = mapped_column(default=False)
    require_dp: Mapped[bool] = mapped_column(default=False)
    max_epsilon: Mapped[float] = mapped_column(default=10)
    max_validations: Mapped[int] = mapped_column(default=50)
    """In any 24 hours."""
    ledger_in_doubt: Mapped[bool] = mapped_column(default=False)
    """A restored ledger lacks whatever was spent after its backup."""

    def over_limits(self, input_size: int, epochs: int = 1) -> str | None:
        if epochs > self.max_epochs:
            return f"It asks for {epochs} local epochs, and the limit is {self.max_epochs}."
        if input_size > self.max_input_size:
            return f"It asks for {input_size} px, and the limit is {self.max_input_size}."
        return None
