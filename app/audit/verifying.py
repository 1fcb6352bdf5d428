"""Checking that the log is as it was written."""

from pydantic import BaseModel, Field, computed_field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit.tables import ChainHead, Entry


class Verification(BaseModel):
    entries: int
    head: str = Field(description="The newest entry's hash. Keep it outside the node.")
    fault: str | None = Field(description="Null if the chain is whole, and has any hash given.")
    is_whole: bool = Field(description="Of the chain by itself.")
    earlier_entry: int | None = Field(default=None, description="The one with the hash given.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        if self.fault:
            return f"The audit log is not whole. {self.fault}"
        kept = (
            f" The hash that you kept is entry {self.earlier_entry:,}'s."
            if self.earlier_entry
            else ""
        )
        whole = f"The chain is whole up to entry {self.entries:,}."
        return f"{whole}{kept} Keep the newest hash outside the node."


def verify(
    session: Session, earlier_head: str | None = None, newest: int | None = None
) -> Verification:
    """Whoever can write the database can forge a whole chain, but not one with `earlier_head`."""
    length, head = session.execute(select(ChainHead.length, ChainHead.hash)).one()
    fault = _first_fault(session, max(length - (newest or length), 0), length, head)
    # In one statement, since entries are being added meanwhile.
    last = select(ChainHead.length).scalar_subquery()
    strays = select(Entry.number).where((Entry.number < 1) | (Entry.number > last))
    if (stray := session.scalar(strays.limit(1))) is not None:
        fault = fault or f"Entry {stray} is not part of the chain."
    is_whole, earlier = fault is None, None
    if earlier_head and not fault:
        earlier = session.scalar(select(Entry.number).filter_by(hash=earlier_head))
        if earlier is None:
            fault = (
                "No entry has that hash. Unless it is mistyped or another node's, the log has been "
                "rewritten, cut or restored from a backup since."
            )
    return Verification(
        entries=length, head=head, fault=fault, is_whole=is_whole, earlier_entry=earlier
    )


def _first_fault(session: Session, after: int, length: int, head: str) -> str | None:
    entries = select(Entry).where(Entry.number.between(after + 1, length)).order_by(Entry.number)
    expected, previous = after + 1, session.scalar(select(Entry.hash).filter_by(number=after)) or ""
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
