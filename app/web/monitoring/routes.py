from datetime import date

from fastapi import Request, Response

from app.monitoring import figures
from app.monitoring.figures import Monitoring
from app.web.charts import Axis, Chart, line_chart
from app.web.dependencies import Db
from app.web.guards import admins
from app.web.rendering import render
from app.web.routers import api_router, page_router

api = api_router(admins, tags=["Monitoring"])
pages = page_router(admins)

SHOWN_PERIODS = 52


@api.get("/api/monitoring")
def monitor(session: Db) -> Monitoring:
    """Agreement with radiologists, scores and refusals, over time and by version."""
    return figures.measure(session)


@pages.get("/monitoring")
def monitoring_page(request: Request, session: Db) -> Response:
    measured = figures.measure(session)
    periods = dict(list(measured.by_period.items())[-SHOWN_PERIODS:])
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
        periods=periods,
        versions=measured.by_version,
        machines=measured.by_machine,
        machine_chart=line_chart("Called pneumonia", by_machine, percent=True, axis=axis),
        charts=list(filter(None, charts)),
    )
