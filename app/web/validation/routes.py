from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from app.core.fields import HexId, Input, Number
from app.models import local_points, registry
from app.models.tables import ServingState, StoredPoint
from app.models.version import LocalPoint
from app.operations import validating
from app.studies import shadow
from app.validation.report import Report
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.guards import admins
from app.web.routers import api_router

managing = api_router(admins, prefix="/api", tags=["Validation"])


class AppliedPoint(BaseModel):
    id: int
    applied_by: str
    applied_at: datetime
    point: LocalPoint


class Shadow(Input):
    on: bool


@managing.get("/validation")
def validate(request: Annotated[validating.Request, Query()], node: ThisNode) -> Report:
    """A version on this node's labelled studies. If many have no score from it yet, the answer is
    409 `films_not_scored`: start the scoring, and ask again."""
    return validating.of_stored(node, request)


@managing.post("/validation/scoring", status_code=202)
def start_scoring(films: validating.Films, node: ThisNode) -> None:
    validating.start_measuring(node, films)


@managing.get("/operating-points")
def list_points(session: Db, node: ThisNode, version: HexId | None = None) -> list[AppliedPoint]:
    """This hospital's own, in force for a version. By default that is the served one."""
    points = local_points.in_force(session, node, version or registry.require_served(session).id)
    rows = (session.get_one(StoredPoint, number) for number in points)
    return [
        AppliedPoint(
            id=row.id, applied_by=row.applied_by, applied_at=row.applied_at, point=points[row.id]
        )
        for row in rows
    ]


@managing.post("/operating-points")
def apply_points(request: validating.Request, node: ThisNode, caller: TheCaller) -> Report:
    """Validate, and adopt an operating point for each group that has the cases for one."""
    return validating.apply(node, validating.of_stored(node, request), caller)


@managing.delete("/operating-points/{point_id}", status_code=204)
def revert_points(point_id: Number, session: Db) -> None:
    """Undo the application that this point came with. What held before it holds again."""
    local_points.revert(session, point_id)


@managing.get("/shadow")
def get_shadow_mode(session: Db) -> Shadow:
    return Shadow(on=ServingState.of(session).shadow)


@managing.put("/shadow", status_code=204)
def set_shadow_mode(mode: Shadow, node: ThisNode, caller: TheCaller) -> None:
    """While it is on, each result is hidden until its study is labelled."""
    shadow.switch(node, mode.on, caller.actor)
