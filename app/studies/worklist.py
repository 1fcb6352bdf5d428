"""Finding studies, in the order in which a radiologist should read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from enum import StrEnum

from sqlalchemy import ColumnElement, Select, func, select, tuple_
from sqlalchemy.orm import Session

from app.core.node import Node
from app.studies import search
from app.studies.states import Result, Verdict
from app.studies.tables import UNREAD_PRIORITY, Study, whole

_PLACE = tuple_(Study.priority, Study.id)
_CHUNK = 500


class Review(StrEnum):
    OPEN = "open"
    LABELLED = "labelled"
    CORRECTED = "corrected"
    FLAGGED = "flagged"
    ALL = "all"


_REVIEWS: dict[Review, list[ColumnElement[bool]]] = {
    Review.OPEN: [Study.verdict.is_(None) | Study.reopened],
    Review.LABELLED: [Study.verdict.is_not(None)],
    Review.CORRECTED: [
        ((Study.result == Result.NORMAL) & (Study.verdict == Verdict.PNEUMONIA))
        | (
            (Study.result == Result.PNEUMONIA)
            & Study.verdict.in_([Verdict.NORMAL, Verdict.OTHER_FINDING])
        )
    ],
    Review.FLAGGED: [Study.two_patients | Study.disputed],
    Review.ALL: [],
}


@dataclass(frozen=True)
class Worklist:
    review: Review = Review.ALL
    result: Result | None = None
    since: date | None = None
    search: str = ""

    def total(self, session: Session) -> int:
        return session.scalars(select(func.count()).where(*self._conditions())).one()

    def page(self, session: Session, limit: int, offset: int = 0) -> list[Study]:
        # The ids first, so that a deep page skips through the index alone.
        ids = self._ordered(select(Study.id)).limit(limit).offset(offset)
        return _loaded(session, list(session.scalars(ids)))

    def neighbours(self, session: Session, study: Study) -> tuple[str | None, str | None]:
        """The ids before and after a study, which itself need not be on the list any more."""
        ids, here = self._ordered(select(Study.id)).limit(1), (study.priority, study.id)
        before = ids.where(here < _PLACE).order_by(None).order_by(Study.priority, Study.id)
        return session.scalar(before), session.scalar(ids.where(here > _PLACE))

    def everything(self, node: Node) -> Iterator[Study]:
        """The list as it is now, loaded a part at a time with no transaction left open."""
        with node.transaction() as session:
            ids = list(session.scalars(self._ordered(select(Study.id))))
        for first in range(0, len(ids), _CHUNK):
            with node.transaction() as session:
                studies = _loaded(session, ids[first : first + _CHUNK])
            yield from studies

    def _ordered(self, ids: Select[str]) -> Select[str]:
        return ids.where(*self._conditions()).order_by(Study.priority.desc(), Study.id.desc())

    def _conditions(self) -> list[ColumnElement[bool]]:
        conditions = [*_REVIEWS[self.review], search.matching(self.search)]
        if self.since:
            conditions.append(Study.read_at >= datetime.combine(self.since, time(), UTC))
        if self.result:
            conditions.append(Study.result == self.result)
        # Imported films would swamp the list, so they show only when they are looked for.
        looked_for = self.result or self.search.strip() or self.review == Review.FLAGGED
        return [*conditions, Study.priority >= (UNREAD_PRIORITY if looked_for else 0)]


def _loaded(session: Session, ids: list[str]) -> list[Study]:
    studies = session.scalars(select(Study).where(Study.id.in_(ids)).options(*whole()))
    by_id = {study.id: study for study in studies if study.images}
    return [by_id[study_id] for study_id in ids if study_id in by_id]
