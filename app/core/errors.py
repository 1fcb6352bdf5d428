"""Failures that a user can act on. Each way in, such as HTTP or a terminal, has its own form
for them, chosen by their class. `code` is for programs, and `detail` for people."""

from collections.abc import Mapping, Sequence
from pathlib import Path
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


def require_new(file: Path) -> None:
    if file.exists():
        raise Conflict("file_exists", f"{file} exists already. Name a new file.")


def refused(refusal: refusals.RefusedImage) -> InvalidInput:
    if isinstance(refusal, refusals.TooLarge):
        return TooLarge(str(refusal))
    return InvalidInput(refusal.code, str(refusal))


def found(row: T | None, what: str) -> T:
    if row is None:
        raise NotFound(f"There is no such {what}.")
    return row


_FAULTS = {
    "missing": "It is missing",
    "extra_forbidden": "There is no such field",
    "string_pattern_mismatch": "It is not in the expected form",
    "string_too_short": "Its length must be at least {min_length}",
    "string_too_long": "Its length must be at most {max_length}",
    "too_long": "There may be at most {max_length}",
    "greater_than": "It must be more than {gt}",
    "greater_than_equal": "It must be at least {ge}",
    "less_than": "It must be less than {lt}",
    "less_than_equal": "It must be at most {le}",
    "enum": "It must be {expected}",
    "literal_error": "It must be {expected}",
    "json_invalid": "The body is not valid JSON",
    "finite_number": "It must be a number",
    "timezone_aware": "It must be a date, or a time with its offset from UTC",
}
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "list": "a list",
    "date": "a date such as 2027-01-31",
    "datetime": "a date such as 2027-01-31",
    "model": "a JSON object",
}


def describe_invalid(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors as sentences. The refused values are left out: one may be a password."""
    sentences: dict[str, str] = {}
    for error in errors:
        # The branches of a union add their own names to the place.
        names = [
            p for p in error["loc"] if isinstance(p, str) and p.isidentifier() and p not in _KINDS
        ]
        sentences.setdefault(f"{names[-1]}: " if names else "", _in_words(error))
    return displayable(" ".join([f"{name}{said}." for name, said in sentences.items()][:5]), 1000)


def _in_words(error: Mapping[str, Any]) -> str:
    if wording := _FAULTS.get(error["type"]):
        return wording.format_map(error.get("ctx", {}))
    if kind := _KINDS.get(error["type"].split("_")[0]):
        return f"It must be {kind}"
    message: str = error["msg"].removeprefix("Value error, ").rstrip(".")
    return message[:1].upper() + message[1:]
