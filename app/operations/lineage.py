"""Each version's story: where it came from, how it did at each hospital, and why it is served."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.core.node import Node
from app.models import registry
from app.models.tables import ServingState, StoredVersion
from app.models.version import LocalValidation
from app.operations import training
from app.protocol.reports import RoundReport, SiteResult
from ml.evaluation.metrics import Metrics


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


def stories(session: Session, node: Node) -> list[Story]:
    """Newest first. A member knows the versions that were held back only from their rounds."""
    state, stored = (
        ServingState.of(session),
        {row.id: row for row in registry.newest_first(session)},
    )
    current = {each.version: each for each in training.rounds(session) if each.version}
    archived = {each.version: each for hub in training.archive(session).values() for each in hub}
    told = [
        _of_stored(node, state, row, current.get(row.id) or archived.get(row.id))
        for row in stored.values()
    ]
    known = (archived | current).items()
    told += [_of_round(key, report) for key, report in known if key and key not in stored]
    for story in told:
        story.round = current[story.id].number if story.id in current else None
    return sorted(told, key=lambda story: story.made_at, reverse=True)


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
    node: Node, state: ServingState, row: StoredVersion, report: RoundReport | None
) -> Story:
    version = row.version
    return Story(
        id=row.id,
        made_at=(report and report.ended_at) or row.added_at,
        origin=version.origin,
        round=None,
        parent=version.parent,
        standing=_standing(state, row),
        verdict=report and report.outcome,
        metrics=version.metrics,
        by_site=report.by_site if report else [],
        trial=row.local_validation,
        has_weights=version.weights in node.weights,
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
