from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    RADIOLOGIST = "radiologist"
    ADMIN = "admin"
    METRICS = "metrics"
    """For a token that may read /metrics, and nothing else."""


@dataclass(frozen=True)
class Caller:
    """A signed-in person, or a program with a token."""

    name: str
    role: Role
    user_id: int | None = None

    @property
    def actor(self) -> str:
        """As the audit log names it. A token may have a user's name."""
        if self is COMMAND_LINE:
            return self.name
        return f"{'user' if self.user_id else 'token'} {self.name}"


COMMAND_LINE = Caller("command line", Role.ADMIN)
