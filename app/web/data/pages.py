from fastapi import Request, Response

from app.data import spreadsheets
from app.data.outcomes import NOTEWORTHY
from app.data.tables import StatedAges
from app.hub.gate import MIN_CASES
from app.studies import cohorts
from app.studies.worklist import Review, Worklist
from app.web.dependencies import Db
from app.web.guards import admins
from app.web.rendering import render
from app.web.routers import page_router
from ml.patients import HELD_BACK_PERCENT

managing = page_router(admins)


@managing.get("/data")
def data_page(request: Request, session: Db) -> Response:
    return render(
        request,
        session,
        "data.html",
        data=cohorts.summary(session),
        ages=StatedAges.of(session),
        table_suffixes=spreadsheets.SUFFIXES,
        noteworthy=NOTEWORTHY,
        flagged=Worklist(Review.FLAGGED).total(session),
        held_back_percent=HELD_BACK_PERCENT,
        min_cases=MIN_CASES,
    )
