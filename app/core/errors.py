"""Failures that a user can act on. Each way in, such as HTTP or a terminal, has its own form
for them, chosen by their class. `code` is for programs, and `detail` for people."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from app.core.fields import displayable
from ml import refusals

T = TypeVar("T")


class Problem(Exception):
    def __init__(
        self, code: str, detail: str, retry_seconds: int | None = None, **extensions: str | None
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.retry_seconds = retry_seconds
        self.extensions = extensions


class InvalidInput(Problem):
    """What was sent cannot be used, now or later."""


class TooLarge(InvalidInput):
    def __init__(self, detail: str) -> None:
        super().__init__("too_large", detail)


class NotFound(Problem):
    def __init__(self, detail: str) -> None:
        super().__init__("not_found", detail)


class Conflict(Problem):
    """The present state of the node does not allow it."""


class Unauthenticated(Problem):
    """The caller has not shown who they are."""


class Forbidden(Problem):
    """The caller may not do this."""


class Throttled(Problem):
    """The caller has tried too often."""


class Unavailable(Problem):
    """The node cannot do it at present."""


class PeerFailure(Problem):
    """Another machine, which the node called, did not answer as it should."""


def refused(refusal: refusals.RefusedImage) -> InvalidInput:
    if isinstance(refusal, refusals.TooLarge):
        return TooLarge(str(refusal))
    return InvalidInput(refusal.code, str(refusal))


def found(row: T | None, what: str) -> T:
    if row is None:
        raise NotFound(f"There is no such {what}.")
    return row


def describe_invalid(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors as sentences. The refused values are left out: one may be a password."""
    sentences = []
    for error in errors[:5]:
        names = [part for part in error["loc"] if isinstance(part, str)]
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        sentences.append(f"{names[-1]}: {message}." if names else f"{message}.")
    return displayable(" ".join(sentences), 1000)
