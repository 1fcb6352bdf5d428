import json
from datetime import UTC, datetime
from enum import StrEnum

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from app.core.blobs import digest_of
from app.core.database import SingleRow, Table


class Topic(StrEnum):
    SIGN_IN = "sign_in"
    ACCESS = "access"
    VIEW = "view"
    STUDY = "study"
    ROUND = "round"
    MODEL = "model"
    MEMBERSHIP = "membership"
    SENT = "sent"
    CONNECTION = "connection"
    NODE = "node"


class Entry(Table):
    """It names a study by its id alone, so that deleting one leaves nothing of the patient."""

    __tablename__ = "audit_log"
    __table_args__ = (Index("ix_audit_log_repeats", "subject", "actor", "number"),)

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[datetime]
    actor: Mapped[str] = mapped_column(index=True)
    topic: Mapped[Topic] = mapped_column(index=True)
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str]
    """JSON, kept as text so that it hashes alike in any database."""
    hash: Mapped[str]

    def chained_to(self, previous: str) -> str:
        at = self.at.astimezone(UTC).isoformat(timespec="microseconds")
        fields = [self.number, at, self.actor, self.topic, self.action, self.subject, self.detail]
        return digest_of(json.dumps([previous, *fields]).encode())


class ChainHead(SingleRow):
    """The newest entry, noted apart so that cutting entries off the end shows."""

    __tablename__ = "audit_head"

    length: Mapped[int] = mapped_column(default=0)
    hash: Mapped[str] = mapped_column(default="")
