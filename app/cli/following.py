"""Watching a run from a terminal."""

import time
from collections.abc import Callable

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from app.cli.terminal import remarks
from app.core.formats import counted, decimal, percent
from app.core.node import Node
from app.operations import training
from app.protocol.reports import RoundReport
from app.protocol.states import STAGE_DURING, RoundState
from app.site.tables import Membership


def follow(node: Node, run_id: int, check: Callable[[], None] = lambda: None) -> bool:
    """Show each site's progress and each round's result. True if the run ended well.

    `check` is called between looks, and ends the wait by raising.
    """
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    shown, bars, last_error = 0, dict[str, TaskID](), None
    with Progress(*columns, console=remarks, transient=True, disable=not remarks.is_terminal) as ui:
        while True:
            with node.transaction() as session:
                history = training.rounds(session, run_id)
                hub_error = Membership.of(session).hub_error
            if hub_error and hub_error != last_error:
                remarks.print(f"{hub_error} Still waiting.")
            last_error = hub_error
            for report in history:
                if report.number <= shown:
                    continue
                if report.ended_at is None:
                    _draw(ui, bars, report)
                    continue
                remarks.print(_summary(report))
                shown = report.number
                if report.run_ending:
                    return report.state == RoundState.CLOSED
            check()
            time.sleep(node.settings.poll_seconds)


def _draw(ui: Progress, bars: dict[str, TaskID], report: RoundReport) -> None:
    heading = f"Round {report.position} of {report.recipe.rounds}"
    stage = STAGE_DURING.get(report.state)
    wanted = {
        f"{heading}, {work.site}: {report.state}": work.progress
        for work in report.sites
        if work.stage == stage
    } or {f"{heading}: {report.state}": 0}
    for gone in bars.keys() - wanted.keys():
        ui.remove_task(bars.pop(gone))
    for description, share in wanted.items():
        if description not in bars:
            bars[description] = ui.add_task(description, total=1)
        ui.update(bars[description], completed=share)


def _summary(report: RoundReport) -> str:
    updates = counted(len(report.updates), "masked update" if report.masked else "update")
    parts = [f"Round {report.number} {report.state}, {updates}."]
    if metrics := report.validation:
        parts.append(
            f"Validation accuracy {percent(metrics.accuracy)}, AUC {decimal(metrics.auc)}."
        )
    if report.version:
        parts.append(f"Version {report.version} is {'promoted' if report.served else 'held back'}.")
    if report.outcome and not report.served:
        parts.append(report.outcome)
    parts += [f"{work.site}: {work.error}" for work in report.sites if work.error]
    return " ".join(parts)
