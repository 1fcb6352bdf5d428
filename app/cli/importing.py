"""The command that adds labelled images."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.accounts.roles import COMMAND_LINE
from app.cli.terminal import progress_bar, remarks

if TYPE_CHECKING:
    from app.core.node import Node
    from app.data.outcomes import Outcome
    from app.studies.states import ImportStatus

Correct = Annotated[
    bool, typer.Option("--correct", help="Replace the labels and patient ids of earlier imports.")
]


def import_images(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            exists=True,
            help="Folders or zips with NORMAL and PNEUMONIA folders or tables of labels in them, "
            "or such a table beside its images.",
        ),
    ],
    labels: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV or xlsx table that lies elsewhere."),
    ] = None,
    correct: Correct = False,
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each file.")] = False,
) -> None:
    """Add labelled images to this hospital's data. Running it again adds only what is new."""
    from app.core.database import now
    from app.data import importing, sources
    from app.operations.startup import open_node
    from app.studies.states import ImportStatus, ImportTerms

    source, node, counts = sources.on_disk(paths, labels), open_node(), Counter[ImportStatus]()
    if not (files := source.size):
        raise typer.BadParameter(f"{paths[0]} holds no files.")
    terms = ImportTerms(corrects_before=now() if correct else None)
    with progress_bar("Importing") as progress:
        for outcome in importing.import_all(node, source, COMMAND_LINE, terms):
            counts[outcome.status] += 1
            progress(min(counts.total() / files, 1))
            print_outcome(outcome, as_json)
    print_summary(node, counts, as_json)


def print_outcome(outcome: "Outcome", as_json: bool) -> None:
    from app.core.fields import displayable
    from app.data.outcomes import NOTEWORTHY

    if as_json:
        print(json.dumps(outcome.model_dump()))
    elif outcome.status in NOTEWORTHY:
        remarks.print(displayable(f"{outcome.path}: {outcome.detail}", 5000))
    if outcome.warning:
        remarks.print(displayable(f"Warning: {outcome.path}: {outcome.warning}", 5000))


def print_summary(node: "Node", counts: Counter["ImportStatus"], as_json: bool) -> None:
    """It exits with a failure if nothing could be used."""
    from app.operations import readiness
    from app.studies import cohorts
    from app.studies.states import ImportStatus

    corrected = counts[ImportStatus.CORRECTED]
    lines = [
        f"Added {counts[ImportStatus.ADDED]}; already here {counts[ImportStatus.DUPLICATE]}; "
        f"{f'corrected {corrected}; ' if corrected else ''}"
        f"conflicting labels {counts[ImportStatus.CONFLICT]}; "
        f"under two patient ids {counts[ImportStatus.FLAGGED]}; "
        f"left out as test images {counts[ImportStatus.HELD_OUT]}; "
        f"skipped {counts[ImportStatus.SKIPPED]}."
    ]
    with node.transaction() as session:
        summary, shortfalls = cohorts.summary(session), readiness.shortfalls(session)
    for split, held in summary.items():
        lines.append(
            f"{split.capitalize()} has {held.normal} normal, {held.pneumonia} pneumonia and "
            f"{held.other_finding} other_finding images of {held.patients} patients."
        )
        if held.without_patient:
            lines.append(
                f"{held.without_patient} of them name no patient, and so cannot validate. "
                "Give their patients in a table, and import them again."
            )
    (remarks.print if as_json else print)("\n".join(lines + shortfalls))
    taken = ImportStatus.ADDED, ImportStatus.DUPLICATE, ImportStatus.CORRECTED
    if not any(counts[status] for status in taken):
        raise typer.Exit(1)
