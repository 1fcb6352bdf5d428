"""Each day's counts. Those of past days are stored until one of the day's studies changes."""

from datetime import date, timedelta

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from app.core.database import now
from app.core.lock import take_lock
from app.core.node import Node
from app.monitoring import counting
from app.monitoring.counting import Counts
from app.studies.tables import CountedDay, Prediction, new_id

_DAYS_AT_ONCE = 100
_IS_COUNTED = CountedDay.counts.is_not(None)


def counts(node: Node) -> dict[date, list[Counts]]:
    """Oldest first, without the days on which nothing counts."""
    with node.transaction() as session:
        stored = select(CountedDay.day, CountedDay.counts).where(_IS_COUNTED)
        known = {day: held["rows"] for day, held in session.execute(stored) if held}
        today, missing = now().date(), [day for day in _days(session) if day not in known]
        known |= {day: counting.count(session, day) for day in missing if day >= today}
    known |= _count_and_store(node, [day for day in missing if day < today])
    return {day: known[day] for day in sorted(known) if known[day]}


def catch_up(node: Node) -> None:
    """So that the first look at the figures after some weeks is as quick as any other."""
    with node.transaction() as session:
        known, today = set(session.scalars(select(CountedDay.day).where(_IS_COUNTED))), now().date()
        missing = [day for day in _days(session) if day < today and day not in known]
    _count_and_store(node, missing)


def _days(session: Session) -> list[date]:
    first, last = (session.scalar(select(end(Prediction.made_at))) for end in (func.min, func.max))
    if first is None or last is None:
        return []
    return [first.date() + timedelta(n) for n in range((last.date() - first.date()).days + 1)]


def _count_and_store(node: Node, days: list[date]) -> dict[date, list[Counts]]:
    """It counts without the node's lock. A change meanwhile deletes the day's claimed row, and
    the count that may have missed it is then not stored."""
    counted: dict[date, list[Counts]] = {}
    for first in range(0, len(days), _DAYS_AT_ONCE):
        some, claim = days[first : first + _DAYS_AT_ONCE], new_id()
        with node.transaction() as session:
            take_lock(session)
            session.execute(delete(CountedDay).where(CountedDay.day.in_(some)))
            session.execute(insert(CountedDay), [{"day": day, "claim": claim} for day in some])
        with node.transaction() as session:
            counted |= {day: counting.count(session, day) for day in some}
        with node.transaction() as session:
            take_lock(session)
            for day in some:
                claimed = update(CountedDay).filter_by(day=day, claim=claim)
                session.connection().execute(claimed.values(counts={"rows": counted[day]}))
    return counted
