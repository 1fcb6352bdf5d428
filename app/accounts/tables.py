from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.accounts.roles import Caller, Role
from app.core.database import Table, now


class User(Table):
    """It is never renamed or deleted, so that labels and audit entries stay this person's."""

    __tablename__ = "users"
    __table_args__ = (Index("ix_users_provider", "issuer", "subject", unique=True),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    folded_name: Mapped[str] = mapped_column(unique=True)
    """Names match in any letter case, which the two databases define differently."""
    role: Mapped[Role]
    password_hash: Mapped[str]
    """Empty for an identity provider's user."""
    issuer: Mapped[str | None]
    """The identity provider, or None for a local account."""
    subject: Mapped[str | None]
    """The provider's own lasting id for the person."""
    display_name: Mapped[str | None]
    """As the provider last gave it."""
    disabled: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)
    signed_in_at: Mapped[datetime | None]

    @property
    def caller(self) -> Caller:
        return Caller(self.name, self.role, f"user {self.name}", self.id, is_person=True)


class BrowserSession(Table):
    __tablename__ = "browser_sessions"

    secret_hash: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    expires_at: Mapped[datetime]


class SignInAttempt(Table):
    __tablename__ = "sign_in_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name_hash: Mapped[str]
    """Hashed because people sometimes type their password into the name field."""
    address: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class SetupLink(Table):
    __tablename__ = "setup_links"

    secret_hash: Mapped[str] = mapped_column(primary_key=True)


class ApiToken(Table):
    __tablename__ = "api_tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    actor: Mapped[str]
    role: Mapped[Role]
    secret_hash: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
    expires_at: Mapped[datetime | None]
    last_used_at: Mapped[datetime | None]
    created_by: Mapped[str]
    """As the audit log names the maker."""
    user_id: Mapped[int | None]
    """The person whose account it ends with: its maker, or the maker of the token that made it."""

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()

    @property
    def is_valid(self) -> bool:
        return self.revoked_at is None and not self.has_expired
