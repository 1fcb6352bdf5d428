import math
from typing import Annotated, Any

from fastapi import Header, Request, Response
from sqlalchemy.orm import Session

from app.accounts.roles import Role
from app.audit import log as audit
from app.core.errors import NotFound
from app.core.fields import HexId
from app.models import registry
from app.models.evidence import Evidence
from app.operations import first_steps
from app.studies import archive, prediction, records
from app.studies.tables import Study
from app.studies.worklist import Worklist
from app.web.dependencies import Db, this_node
from app.web.guards import readers
from app.web.paging import PageNumber
from app.web.rendering import render
from app.web.routers import page_router
from app.web.studies.parameters import OpenWorklist
from ml.imaging.film import FILE_TOO_LARGE, MAX_FILE_BYTES

viewing = page_router(readers)

PAGE_SIZE = 25


@viewing.get("/")
def reading_page(
    request: Request, session: Db, worklist: OpenWorklist, page: PageNumber = 1
) -> Response:
    return _reading_room(request, session, worklist, page, study=None)


@viewing.get("/studies/{study_id}")
def study_page(
    study_id: HexId,
    request: Request,
    session: Db,
    worklist: OpenWorklist,
    page: PageNumber = 1,
    x_place: Annotated[float | None, Header(allow_inf_nan=False)] = None,
) -> Response:
    """`x_place` is the priority that the study had when it was opened. A verdict can change it."""
    try:
        study = archive.view(session, study_id)
    except NotFound:  # The room stays, with whatever the reader has not saved yet.
        response = _reading_room(request, session, worklist, page, study=None)
        response.status_code = 404
        return response
    return _reading_room(request, session, worklist, page, study, x_place)


@viewing.get("/studies/{study_id}/report")
def report_page(study_id: HexId, request: Request, session: Db) -> Response:
    return render(
        request, session, "report.html", **_about(request, session, archive.view(session, study_id))
    )


def _reading_room(
    request: Request,
    session: Session,
    worklist: Worklist,
    page: int,
    study: Study | None,
    place: float | None = None,
) -> Response:
    audit.record_view(session, "viewed", "worklist")
    total = worklist.total(session)
    pages = max(math.ceil(total / PAGE_SIZE), 1)
    page = min(page, pages)
    studies = worklist.page(session, PAGE_SIZE, (page - 1) * PAGE_SIZE)
    first = next((each.id for each in studies), None)
    before, after = None, first
    if study:
        before, after = worklist.neighbours(
            session, study, study.priority if place is None else place
        )
    is_admin = request.state.caller.role == Role.ADMIN
    return render(
        request,
        session,
        "reading.html",
        served=registry.served(session),
        worklist=worklist,
        max_file_bytes=MAX_FILE_BYTES,
        too_large=FILE_TOO_LARGE,
        studies=studies,
        total=total,
        page=page,
        pages=pages,
        before=before,
        after=after,
        **_about(request, session, study) if study else {"study": None},
        steps=first_steps.steps(session, this_node(request)) if is_admin and not study else [],
    )


def _about(request: Request, session: Session, study: Study) -> dict[str, Any]:
    shown = study.key_image.prediction
    point = (
        prediction.operating_point(session, this_node(request), shown)
        if shown and shown.label
        else None
    )
    return {
        "study": study,
        "prediction": shown,
        "evidence": point and Evidence.of(point),
        "twins": records.twins(session, study),
    }
