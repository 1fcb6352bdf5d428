from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Role(StrEnum):
    PREDICT = "predict"
    """For a token that may send films and get their answers, and read nothing that is stored."""
    RADIOLOGIST = "radiologist"
    ADMIN = "admin"
    METRICS = "metrics"
    """For a token that may read /metrics, and nothing else."""


@dataclass(frozen=True)
class Caller:
    """A signed-in person, a program with a token, a PACS or the command line."""

    name: str
    role: Role
    actor: str
    """As labels and the audit log name it. It never changes, and no other caller ever has it."""
    user_id: int | None = None
    """The person, or the one who made the token."""
    is_person: bool = False
    expires_at: datetime | None = None
    """Of a token."""


COMMAND_LINE = Caller("command line", Role.ADMIN, "command line")
