"""Checking that the log is as it was written."""

from pydantic import BaseModel, Field, computed_field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit.tables import ChainHead, Entry


class Verification(BaseModel):
    entries: int
    head: str = Field(description="The newest entry's hash. Keep it outside the node.")
    fault: str | None = Field(description="Null if the chain is whole.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        if self.fault:
            return f"The audit log is not whole. {self.fault}"
        return f"The chain is whole up to entry {self.entries:,}. Keep its hash outside the node."


def verify(session: Session, earlier_head: str | None = None) -> Verification:
    """Whoever can write the database can forge a whole chain, but not one with `earlier_head`."""
    length, head = session.execute(select(ChainHead.length, ChainHead.hash)).one()
    fault = _first_fault(session, length, head)
    if earlier_head and not fault:
        noted = select(Entry.number).filter_by(hash=earlier_head)
        if session.scalar(noted) is None:
            fault = "No entry has that hash, so the log has been rewritten or cut since."
    return Verification(entries=length, head=head, fault=fault)


def _first_fault(session: Session, length: int, head: str) -> str | None:
    entries = select(Entry).where(Entry.number <= length).order_by(Entry.number)
    expected, previous = 1, ""
    try:
        for entry in session.scalars(entries.execution_options(yield_per=500)):
            if entry.number != expected:
                break
            if entry.hash != entry.chained_to(previous):
                return f"Entry {expected} has been changed."
            expected, previous = expected + 1, entry.hash
    except (LookupError, ValueError):  # Its topic or time cannot even be read.
        return f"Entry {expected}, or one soon after, has been changed."
    if expected <= length:
        return f"Entry {expected} is missing."
    return None if previous == head else "The newest entries have been changed."
