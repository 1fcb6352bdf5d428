from pydantic import BaseModel, Field

from app.core.fields import is_none
from app.studies.states import ImportStatus

NOTEWORTHY = (
    ImportStatus.CORRECTED,
    ImportStatus.CONFLICT,
    ImportStatus.FLAGGED,
    ImportStatus.SKIPPED,
)


class Outcome(BaseModel):
    path: str
    status: ImportStatus
    detail: str | None = Field(default=None, description="What there is to know, unless added.")
    warning: str | None = Field(
        default=None, description="There if the patient was erased before.", exclude_if=is_none
    )


def skipped(path: object, detail: str) -> Outcome:
    return Outcome(path=str(path), status=ImportStatus.SKIPPED, detail=detail)
