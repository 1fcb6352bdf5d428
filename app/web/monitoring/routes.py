from datetime import date

from fastapi import Request, Response

from app.monitoring import overview
from app.monitoring.figures import Monitoring
from app.web.charts import Axis, Chart, line_chart
from app.web.dependencies import Db, ThisNode
from app.web.guards import admins
from app.web.paging import PageNumber, page_of
from app.web.rendering import render
from app.web.routers import api_router, page_router

api = api_router(admins, tags=["Monitoring"])
pages = page_router(admins)

CHARTED_PERIODS = 52


@api.get("/api/monitoring")
def monitor(node: ThisNode) -> Monitoring:
    """Agreement with radiologists, scores and refusals, over time and by version."""
    return overview.measure(node)


@pages.get("/monitoring")
def monitoring_page(
    request: Request,
    session: Db,
    node: ThisNode,
    version_page: PageNumber = 1,
    period_page: PageNumber = 1,
) -> Response:
    measured = overview.measure(node)
    periods = dict(list(measured.by_period.items())[-CHARTED_PERIODS:])
    title = "Day" if measured.period_days == 1 else "Week"
    axis = Axis(title, lambda day: f"{date.fromordinal(day):%d %b}".lstrip("0"), most_ticks=7)

    def chart(title: str, **lines: str) -> Chart | None:
        series = {
            name: {day.toordinal(): getattr(each, figure) for day, each in periods.items()}
            for figure, name in lines.items()
        }
        return line_chart(title, series, percent=True, axis=axis)

    charts = [
        chart("Agreement with radiologists", agreement="Agreement"),
        chart("Share of studies", flagged_share="Called pneumonia", refused_share="Refused"),
    ]
    by_machine = {
        name: {
            day.toordinal(): each.flagged_share
            for day, each in drift.by_period.items()
            if day in periods
        }
        for name, drift in measured.by_machine.items()
    }
    return render(
        request,
        session,
        "monitoring.html",
        period=title,
        periods=page_of(list(measured.by_period.items())[::-1], period_page),
        versions=page_of(list(measured.by_version.items())[::-1], version_page),
        machines=measured.by_machine,
        machine_chart=line_chart("Called pneumonia", by_machine, percent=True, axis=axis),
        charts=list(filter(None, charts)),
    )
