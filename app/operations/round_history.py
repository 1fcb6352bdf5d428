"""The rounds that this node knows, read a few at a time, wherever it keeps them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.core.database import Json
from app.hub import history
from app.hub.tables import Round
from app.protocol.reports import RoundReport, RunReport
from app.site.tables import ArchivedRound, Membership, MirroredRound

_AT_ONCE = 500
_REVOKED = "This hospital was revoked meanwhile, and does not know how the round ended."


class Outline(NamedTuple):
    """Enough of a round to find it by. A whole report is large, since it names every site."""

    key: int
    """The round's number, except in the archive of another hub."""
    run_id: int
    opened_at: datetime
    ended_at: datetime | None
    version: str | None
    base_version: str | None


_OUTLINES = TypeAdapter(list[Outline])


@dataclass(frozen=True)
class History:
    """The rounds of one hub."""

    outlines: list[Outline]
    """Oldest first."""
    _read: Callable[[list[int]], dict[int, RoundReport]]

    def reports(self, chosen: Sequence[Outline] | None = None) -> list[RoundReport]:
        """By default, all. One that has been deleted meanwhile is left out."""
        keys = [each.key for each in (self.outlines if chosen is None else chosen)]
        found: dict[int, RoundReport] = {}
        for first in range(0, len(keys), _AT_ONCE):
            found |= self._read(keys[first : first + _AT_ONCE])
        return [found[key] for key in keys if key in found]

    def runs(self) -> list[RunReport]:
        by_run: dict[int, list[Outline]] = {}
        for each in self.outlines:
            by_run.setdefault(each.run_id, []).append(each)
        return [
            RunReport(
                id=last.run_id,
                recipe=last.recipe,
                started_by=last.started_by,
                ending=last.run_ending,
                rounds=[each.key for each in by_run[last.run_id]],
            )
            for last in self.reports([rounds[-1] for rounds in by_run.values()])
        ]


def present(session: Session) -> History:
    """Of the federation that this node is in."""
    state = Membership.of(session)
    if state.is_hub:
        return _own(session)

    def read(numbers: list[int]) -> dict[int, RoundReport]:
        copies = _copies(session, MirroredRound.number, MirroredRound.report, numbers)
        return {
            number: report.cut_short(_REVOKED) if state.is_revoked else report
            for number, report in copies.items()
        }

    rows = select(MirroredRound.number, *_outline_in(MirroredRound.report))
    outlines = session.execute(rows.order_by(MirroredRound.number))
    return History(_OUTLINES.validate_python(map(tuple, outlines)), read)


def archived(session: Session) -> dict[str, History]:
    """From before its present federation, by their hub."""

    def read(ids: list[int]) -> dict[int, RoundReport]:
        return _copies(session, ArchivedRound.id, ArchivedRound.report, ids)

    by_hub: dict[str, list[tuple[Any, ...]]] = {}
    rows = select(ArchivedRound.hub_url, ArchivedRound.id, *_outline_in(ArchivedRound.report))
    for hub, *outline in session.execute(rows.order_by(ArchivedRound.id)):
        by_hub.setdefault(hub, []).append(tuple(outline))
    histories = {}
    if not Membership.of(session).is_hub and (own := _own(session)).outlines:
        histories["this node"] = own
    for hub, outlines in by_hub.items():
        # Leaving a hub twice archives its rounds twice.
        once = {each.opened_at: each for each in _OUTLINES.validate_python(outlines)}
        histories[hub] = History(list(once.values()), read)
    return histories


def _own(session: Session) -> History:
    def read(numbers: list[int]) -> dict[int, RoundReport]:
        return {each.number: each for each in history.reports(session, Round.number.in_(numbers))}

    times, versions = (Round.opened_at, Round.ended_at), (Round.version_id, Round.base_version_id)
    rows = select(Round.number, Round.run_id, *times, *versions).order_by(Round.number)
    return History(list(map(Outline._make, session.execute(rows))), read)


def _outline_in(report: InstrumentedAttribute[Json]) -> list[Any]:
    return [report[name].as_string() for name in Outline._fields[1:]]


def _copies(
    session: Session,
    key: InstrumentedAttribute[int],
    report: InstrumentedAttribute[Json],
    keys: list[int],
) -> dict[int, RoundReport]:
    rows = session.execute(select(key, report).where(key.in_(keys)))
    return {each: RoundReport.model_validate(copy) for each, copy in rows}
