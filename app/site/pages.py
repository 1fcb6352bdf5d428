from fastapi import Request, Response

from app.database import now
from app.federation import history, members
from app.federation.messages import agrees_to
from app.federation.reports import RoundReport
from app.fields import HexId, Number
from app.models import registry
from app.node_state import node_state
from app.site import participation, routes
from app.web.charts import Chart, line_chart
from app.web.dependencies import Db
from app.web.guards import admins
from app.web.rendering import render
from app.web.routers import page_router

managing = page_router(admins)

CHARTED_ROUNDS = 60


@managing.get("/training")
def training_page(request: Request, session: Db, start: HexId | None = None) -> Response:
    state, rounds = node_state(session), participation.rounds(session)
    current = rounds[-1] if rounds and rounds[-1].ended_at is None else None
    return render(
        request,
        session,
        "training.html",
        rounds=rounds,
        archived=[] if state.is_hub else history.reports(session),
        current=current,
        taking_part=current is not None and agrees_to(state, current.run_id),
        may_start=participation.may_start(session),
        patients_needed=participation.patients_needed(session),
        alone=state.is_hub and not members.has_members(session),
        served=registry.promoted(session),
        from_version=start,
        charts=_charts(rounds[-CHARTED_ROUNDS:]),
        now=now(),
    )


@managing.get("/rounds/{number}")
def round_page(number: Number, request: Request, session: Db) -> Response:
    return render(request, session, "round.html", round=routes.get_round(number, session))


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
