"""Finding studies, in the order in which a radiologist should read them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, Select, func, select, tuple_, union_all
from sqlalchemy.orm import Session

from app.studies import search
from app.studies.states import Result, Verdict
from app.studies.tables import UNREAD_PRIORITY, Image, Study, whole

# As lists of ids, or SQLite follows the worklist's index and fetches every study to look at it.
_DISAGREED = select(Study.id).where(Study.readers_disagree).correlate(None)
_FLAGGED = union_all(
    select(Study.id).where(Study.two_patients).correlate(None),
    select(Study.id).where(Study.disputed).correlate(None),
    select(Image.study_id).where(Image.file_damaged),
)


class Review(StrEnum):
    OPEN = "open"
    LABELLED = "labelled"
    CORRECTED = "corrected"
    DISAGREED = "disagreed"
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
    Review.DISAGREED: [Study.id.in_(_DISAGREED)],
    Review.FLAGGED: [Study.id.in_(_FLAGGED)],
    Review.ALL: [],
}
_FAULTS = (Review.DISAGREED, Review.FLAGGED)


@dataclass(frozen=True)
class Worklist:
    review: Review = Review.ALL
    result: Result | None = None
    since: datetime | None = None
    search: str = ""

    def total(self, session: Session) -> int:
        return session.scalars(select(func.count()).where(*self._conditions())).one()

    def page(self, session: Session, limit: int, offset: int = 0) -> list[Study]:
        # The ids first, so that a deep page skips through the index alone.
        ids = self._ordered(select(Study.id)).limit(limit).offset(offset)
        return _loaded(session, list(session.scalars(ids)))

    def neighbours(
        self, session: Session, study: Study, priority: float
    ) -> tuple[str | None, str | None]:
        """Around the `priority` that a study had. It may have moved since, or left the list."""
        ids = self._ordered(select(Study.id)).where(Study.id != study.id).limit(1)
        here, place = (priority, study.id), tuple_(self._priority, Study.id)
        before = ids.where(here < place).order_by(None).order_by(self._priority, Study.id)
        return session.scalar(before), session.scalar(ids.where(here > place))

    def ids(self, session: Session) -> list[str]:
        return list(session.connection().scalars(self._ordered(select(Study.id))).all())

    @property
    def _priority(self) -> ColumnElement[float]:
        """Adding 0 keeps a search off the worklist's index: reading the table through is faster."""
        return Study.priority + 0 if self.search.strip() else Study.priority.expression

    def _ordered(self, ids: Select[str]) -> Select[str]:
        return ids.where(*self._conditions()).order_by(self._priority.desc(), Study.id.desc())

    def _conditions(self) -> list[ColumnElement[bool]]:
        conditions = [*_REVIEWS[self.review], search.matching(self.search)]
        if self.since:
            conditions.append(Study.read_at >= self.since)
        if self.result:
            conditions.append(Study.result == self.result)
        # Imported films would swamp the list, so they show only when they are looked for.
        looked_for = self.result or self.search.strip() or self.review in _FAULTS
        return [*conditions, self._priority >= (UNREAD_PRIORITY if looked_for else 0)]


def _loaded(session: Session, ids: list[str]) -> list[Study]:
    studies = session.scalars(select(Study).where(Study.id.in_(ids)).options(*whole()))
    by_id = {study.id: study for study in studies if study.images}
    return [by_id[study_id] for study_id in ids if study_id in by_id]
