"""Each version's story: where it came from, how it did at each hospital, and why it is served."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from app.core.database import Json
from app.core.node import Node
from app.models.tables import ServingState, StoredVersion
from app.models.version import LocalValidation
from app.operations import round_history
from app.protocol.reports import RoundReport, SiteResult
from ml.evaluation.metrics import Metrics

_AT_ONCE = 500
_STORED = select(
    StoredVersion, StoredVersion.manifest["origin"].as_string(), StoredVersion.manifest["metrics"]
).options(defer(StoredVersion.manifest))


class Standing(StrEnum):
    SERVING = "serving"
    WAITING = "waiting"
    """Promoted, and yet to be tried here."""
    NEEDS_APPROVAL = "needs_approval"
    DECLINED_HERE = "declined_here"
    PASSED = "passed"
    HELD_BACK = "held_back"


class Story(BaseModel):
    id: str
    made_at: datetime
    origin: str
    round: int | None = Field(description="In the present federation's history.")
    parent: str | None
    standing: Standing
    verdict: str | None = Field(description="Why the hub promoted it, or held it back.")
    metrics: Metrics | None
    by_site: list[SiteResult]
    trial: LocalValidation | None
    has_weights: bool = Field(description="Whether this node can serve or export it.")


class Lineage:
    """Every version that this node has heard of. Only the stories that are asked for are read.

    A member knows the versions that were held back only from their rounds.
    """

    def __init__(self, session: Session, node: Node) -> None:
        self._session, self._node = session, node
        self._present = round_history.present(session)
        self._histories = [*round_history.archived(session).values(), self._present]
        self._numbers = {each.version: each.key for each in self._present.outlines}
        self._rounds = {
            each.version: (history, each)
            for history in self._histories
            for each in history.outlines
            if each.version
        }
        stored = select(StoredVersion.id, StoredVersion.added_at, StoredVersion.parent_id)
        self._made_at, self._parents = dict[str, datetime](), dict[str, str | None]()
        for key, added_at, parent in session.execute(
            stored.order_by(StoredVersion.added_at.desc())
        ):
            self._made_at[key], self._parents[key] = added_at, parent
        for key, (_, outline) in self._rounds.items():
            self._made_at[key] = outline.ended_at or outline.opened_at
            self._parents.setdefault(key, outline.base_version)

    def newest_first(self) -> list[str]:
        return sorted(self._made_at, key=self._made_at.__getitem__, reverse=True)

    def line_of(self, version_id: str) -> list[str]:
        """The version and then its ancestors. Empty if it is unknown."""
        line, parents = [], dict(self._parents)
        step: str | None = version_id
        while step in parents:
            line.append(step)
            step = parents.pop(step)
        return line

    def stories(self, ids: Sequence[str]) -> list[Story]:
        parts = (ids[first : first + _AT_ONCE] for first in range(0, len(ids), _AT_ONCE))
        return [story for some in parts for story in self._some_stories(some)]

    def _some_stories(self, ids: Sequence[str]) -> list[Story]:
        rounds, told = [self._rounds[key] for key in ids if key in self._rounds], {}
        reports = {
            report.version: report
            for history in self._histories
            for report in history.reports([each for held, each in rounds if held is history])
        }
        state = ServingState.of(self._session)
        for row, origin, metrics in self._session.execute(_STORED.where(StoredVersion.id.in_(ids))):
            told[row.id] = _of_stored(self._node, state, row, origin, metrics, reports.get(row.id))
        told |= {k: _of_round(k, report) for k, report in reports.items() if k and k not in told}
        for story in told.values():
            story.round = self._numbers.get(story.id)
        return [told[key] for key in ids if key in told]


def stories(session: Session, node: Node) -> list[Story]:
    """All of them, newest first."""
    lineage = Lineage(session, node)
    return lineage.stories(lineage.newest_first())


def _of_round(version_id: str, report: RoundReport) -> Story:
    return Story(
        id=version_id,
        made_at=report.ended_at,
        origin=f"Round {report.number}",
        round=None,
        parent=report.base_version,
        standing=Standing.PASSED if report.served else Standing.HELD_BACK,
        verdict=report.outcome,
        metrics=report.validation,
        by_site=report.by_site,
        trial=None,
        has_weights=False,
    )


def _of_stored(
    node: Node,
    state: ServingState,
    row: StoredVersion,
    origin: str,
    metrics: Json | None,
    report: RoundReport | None,
) -> Story:
    return Story(
        id=row.id,
        made_at=(report and report.ended_at) or row.added_at,
        origin=origin,
        round=None,
        parent=row.parent_id,
        standing=_standing(state, row),
        verdict=report and report.outcome,
        metrics=metrics,
        by_site=report.by_site if report else [],
        trial=row.local_validation,
        has_weights=row.weights in node.weights,
    )


def _standing(state: ServingState, row: StoredVersion) -> Standing:
    if row.id == state.served_version_id:
        return Standing.SERVING
    here = row.local_validation
    if here and here.needs_approval and row.id == state.promoted_version_id:
        return Standing.NEEDS_APPROVAL
    if here and not here.passed:
        return Standing.DECLINED_HERE
    if row.id == state.promoted_version_id and not state.pinned:
        return Standing.WAITING
    return Standing.PASSED if row.passed_gate else Standing.HELD_BACK
