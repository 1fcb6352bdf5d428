"""Value types that several features accept from outside."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from ml.patients import MAX_AGE, with_plain_spaces


class Input(BaseModel):
    """A misspelt field is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it may not contain control characters")
    return text


def _ae_title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text):
        raise ValueError("an AE title has 1 to 16 ASCII characters, and no backslash")
    return text


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=80),
    AfterValidator(_printable),
]
Identifier = Annotated[Name, BeforeValidator(lambda text: with_plain_spaces(str(text)))]
Words = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_printable)]
Number = Annotated[int, Field(ge=1, lt=2**31)]
"""A row's id or a round's number, within what both databases can hold."""
Count = Annotated[int, Field(ge=0, lt=2**31)]
Age = Annotated[int, Field(ge=0, le=MAX_AGE)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Uid = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=64, pattern=r"^\d+(\.\d+)+$")
]
AeTitle = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_ae_title)]
Moment = Annotated[
    AwareDatetime, Field(gt=datetime(1900, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))
]
MomentOrDay = Annotated[Moment | date, Field(union_mode="left_to_right")]
HexId = Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]


def start_of(when: datetime | date) -> datetime:
    """A day starts at midnight in UTC."""
    return when if isinstance(when, datetime) else datetime.combine(when, time(), UTC)


def displayable(text: str, limit: int) -> str:
    """For text that cannot be refused, such as a file's name."""
    return "".join(char if char.isprintable() else " " for char in text)[:limit]


def is_none(value: object) -> bool:
    """For a field's `exclude_if`."""
    return value is None
