"""Failures that a user can act on. The API answers them as RFC 9457; commands print them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from app.fields import displayable
from ml.refusals import RefusedImage, TooLarge

T = TypeVar("T")


class Problem(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        headers: dict[str, str] | None = None,
        **extensions: str | None,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.headers = headers
        self.extensions = extensions

    @classmethod
    def of(cls, refusal: RefusedImage) -> "Problem":
        return cls(413 if isinstance(refusal, TooLarge) else 422, refusal.code, str(refusal))


def found(row: T | None, what: str) -> T:
    if row is None:
        raise Problem(404, "not_found", f"There is no such {what}.")
    return row


def describe_invalid(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors as sentences. The refused values are left out: one may be a password."""
    sentences = []
    for error in errors[:5]:
        names = [part for part in error["loc"] if isinstance(part, str)]
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        sentences.append(f"{names[-1]}: {message}." if names else f"{message}.")
    return displayable(" ".join(sentences), 1000)
