from importlib.resources import files
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from app.audit import log as audit
from app.core.fields import HexId
from app.core.node import Node
from app.jobs import leases
from app.jobs.heartbeat import has_worker
from app.jobs.tables import Slot
from app.models import registry
from app.models.tables import ServingState
from app.operations import validating
from app.validation.cases import Source
from app.validation.report import Report
from app.web.charts import unit_chart
from app.web.data.pages import import_rules
from app.web.dependencies import Db, ThisNode
from app.web.guards import admins
from app.web.rendering import render, templates
from app.web.routers import page_router
from app.web.validation import routes

managing = page_router(admins)

LISTED_FILMS = 200
Percent = Annotated[float | None, BeforeValidator(lambda typed: typed or None)]


class Choices(BaseModel):
    """As the page's form sends them, in percent."""

    version: HexId | None = None
    source: Source = Source.ALL
    sensitivity: float = Field(default=95, ge=50, le=99.5)
    prevalence: Percent = Field(default=None, ge=0.1, le=99.9)

    def as_request(self, version: str) -> validating.Request:
        shares = {"sensitivity": self.sensitivity, "prevalence": self.prevalence}
        given = {name: round(value / 100, 9) for name, value in shares.items() if value}
        return validating.Request(version=version, source=self.source, **given)


@managing.get("/validation")
def validation_page(
    choices: Annotated[Choices, Query()], request: Request, session: Db, node: ThisNode
) -> Response:
    held = registry.held(session, node.weights)
    default = ServingState.of(session).served_version_id or next(iter(held), None)
    asked = choices.as_request(choices.version or default) if default else None
    report = waiting = None
    job = leases.current(session, Slot.REPORT)
    if asked and job and validating.is_measuring(job, asked):
        # The page refreshes itself meanwhile, and counting the films each time would be slow.
        waiting = "The films must be scored by this version first."
    elif asked:
        audit.record_view(session, "viewed", "validation report")
        try:
            report = validating.of_stored(node, asked)
        except validating.Unmeasured as unmeasured:
            waiting = unmeasured.detail
    return render(
        request,
        session,
        "validation.html",
        choices=choices,
        asked=asked,
        versions=held,
        waiting=waiting,
        job=job,
        has_worker=has_worker(node),
        applied=routes.list_points(session, node, asked.version) if asked else [],
        import_rules=import_rules() | {"validationOnly": True},
        listed_films=LISTED_FILMS,
        **_shown(report),
    )


def as_html_file(node: Node, report: Report) -> str:
    """The report with its plots and every film, needing nothing beside it."""
    page = node.service(templates).get_template("validation_file.html")
    styles = (files("frontend") / "static" / name for name in ("base.css", "components.css"))
    css = "".join(each.read_text() for each in styles)
    return page.render(css=css, listed_films=len(report.results), **_shown(report))


def _shown(report: Report | None) -> dict[str, Any]:
    if report is None:
        return {"report": None}
    figures = {"As answered now": report.answered}
    figures |= {f"Fitted: {g.name}": g.cross_validated for g in report.groups if g.cross_validated}
    roc = {name: each.roc for name, each in figures.items()}
    calibration = {name: each.calibration_curve for name, each in figures.items()}
    charts = [
        unit_chart("ROC: sensitivity", "Normal films flagged", roc, dotted=False),
        unit_chart("Calibration: share with pneumonia", "Probability", calibration, dotted=True),
    ]
    return {"report": report, "charts": list(filter(None, charts))}
