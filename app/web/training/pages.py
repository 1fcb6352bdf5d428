from fastapi import Request, Response

from app.core.database import now
from app.core.fields import HexId, Number
from app.models.tables import ServingState
from app.operations import readiness, round_history, training
from app.operations.round_history import History
from app.protocol.messages import agrees_to
from app.protocol.reports import RoundReport
from app.site.tables import Consent
from app.studies import cohorts
from app.web.charts import Chart, line_chart
from app.web.dependencies import Db, ThisNode
from app.web.guards import admins
from app.web.paging import Page, PageNumber, page_of
from app.web.rendering import render
from app.web.routers import page_router
from app.web.training import routes

managing = page_router(admins)

CHARTED_ROUNDS = 60


@managing.get("/training")
def training_page(
    request: Request,
    session: Db,
    node: ThisNode,
    start: HexId | None = None,
    page: PageNumber = 1,
    archive_page: PageNumber = 1,
) -> Response:
    history, served = round_history.present(session), ServingState.of(session).served_version_id
    newest = history.reports(history.outlines[-CHARTED_ROUNDS:])
    last = newest[-1] if newest else None
    current = last if last and last.ended_at is None else None
    archived = round_history.archived(session)
    return render(
        request,
        session,
        "training.html",
        rounds=_page(history, page),
        archived={hub: _page(each, archive_page) for hub, each in archived.items()},
        last=last,
        current=current,
        consent=Consent.of(session),
        taking_part=current is not None and agrees_to(Consent.of(session), current.run_id),
        may_start=training.may_start(session),
        patients_needed=cohorts.training_patients_needed(session),
        alone=readiness.is_alone(session),
        shortfalls=readiness.shortfalls(session),
        served_can_start=served and training.can_start_from(session, node, served),
        from_version=start,
        charts=_charts(newest),
        now=now(),
    )


@managing.get("/rounds/{number}")
def round_page(number: Number, request: Request, session: Db) -> Response:
    return render(request, session, "round.html", round=routes.get_round(number, session))


def _page(history: History, number: int) -> Page[RoundReport]:
    page = page_of(history.outlines[::-1], number)
    return Page(history.reports(page.rows), page.number, page.count)


def _charts(rounds: list[RoundReport]) -> list[Chart]:
    ended = [report for report in rounds if report.version]
    scored = {report.number: report.validation for report in ended if report.validation}
    accuracy = {
        "Accuracy": {number: metrics.accuracy for number, metrics in scored.items()},
        "Sensitivity": {number: metrics.recall for number, metrics in scored.items()},
        "Specificity": {number: metrics.specificity for number, metrics in scored.items()},
    }
    loss = {
        "Validation": {number: metrics.loss for number, metrics in scored.items()},
        "Training": {report.number: report.training_loss for report in ended},
    }
    charts = line_chart("Validation accuracy", accuracy, percent=True), line_chart("Loss", loss)
    return [chart for chart in charts if chart]
