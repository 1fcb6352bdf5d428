"""Commands by which a hospital goes live on its own evidence."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.accounts.roles import COMMAND_LINE
from app.cli.terminal import progress_bar, remarks


def _share(typed: str | float) -> float:
    """As 0.95, 95 or 95%."""
    try:
        number = float(str(typed).removesuffix("%").replace(",", "."))
    except ValueError:
        raise typer.BadParameter("Give a share, such as 0.95 or 95%.") from None
    return round(number / 100, 9) if number >= 1 or str(typed).endswith("%") else number


def validate(
    data: Annotated[
        Path | None,
        typer.Argument(
            exists=True, help="A labelled folder, zip or table. By default, the node's studies."
        ),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A table that lies elsewhere.")
    ] = None,
    sensitivity: Annotated[
        float, typer.Option(parser=_share, metavar="SHARE", help="Of pneumonias to find.")
    ] = 0.95,
    prevalence: Annotated[
        float | None,
        typer.Option(parser=_share, metavar="SHARE", help="Of pneumonia among your chest films."),
    ] = None,
    version: Annotated[str | None, typer.Option(help="By default, the served one.")] = None,
    source: Annotated[
        Literal["all", "readers", "validation_set"],
        typer.Option(help="Without DATA: which of the node's labelled studies."),
    ] = "all",
    apply: Annotated[
        bool, typer.Option("--apply", help="Adopt the fitted operating points.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the report, with its plots.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="With each film's score.")] = False,
) -> None:
    """Report how a version does on this hospital's labelled films, and fit thresholds to them."""
    from app.cli import validation_text
    from app.core.fields import displayable
    from app.data import sources
    from app.operations import validating
    from app.operations.startup import open_node
    from app.web.validation.pages import as_html_file

    if labels and not data:
        raise typer.BadParameter("Name the folder that the table labels, too.")
    request = validating.Request(
        version=version, source=source, sensitivity=sensitivity, prevalence=prevalence
    )
    node, files = open_node(), data and sources.on_disk(data, labels)
    with progress_bar("Scoring") as progress:
        if files:
            report, skipped = validating.of_files(node, files, request, progress)
        else:
            report, skipped = validating.of_stored(node, request, progress), []
    for outcome in skipped:
        remarks.print(displayable(f"{outcome.path}: {outcome.detail}", 5000))

    if apply and report.points:
        if files:
            with progress_bar("Keeping the films") as progress:
                for each in validating.keep_for_refitting(node, files, COMMAND_LINE, progress):
                    remarks.print(displayable(f"Warning: {each.path}: {each.warning}", 5000))
        report = validating.apply(node, report, COMMAND_LINE)
    if html:
        html.write_text(as_html_file(node, report), encoding="utf-8")
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        validation_text.show(report, kept_films=bool(files))
    if apply:
        validating.check_applicable(report)
    elif not report.films:
        raise typer.Exit(1)


def revert() -> None:
    """Undo the last `validate --apply` for the served version."""
    from app.core.errors import Conflict
    from app.models import local_points, registry
    from app.operations.startup import open_node

    node = open_node()
    with node.transaction(COMMAND_LINE.actor) as session:
        version = registry.require_served(session)
        if not (points := local_points.standing(session, node, version.id)):
            raise Conflict("no_operating_point", "The served version has no local operating point.")
        local_points.revert(session, max(points))
        left = len(local_points.standing(session, node, version.id))
    whose = "The earlier local" if left else "The version's own"
    print(f"Reverted. {whose} operating points hold again.")


def shadow(mode: Annotated[Literal["on", "off"], typer.Argument()]) -> None:
    """Hide each result until its study is labelled, so that agreement is a real measure."""
    from app.operations.startup import open_node
    from app.studies import shadow as shadow_mode

    shadow_mode.switch(open_node(), mode == "on", COMMAND_LINE.actor)
    print(f"Shadow mode is {mode}.")
