"""The command that runs the paper's experiments."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.terminal import progress_bar, remarks


class Experiment(StrEnum):
    """The names in `ml.paper.design`, which takes seconds to import."""

    HEADLINE = "headline"
    CENTRAL = "central"
    NORM = "norm"
    BATCH = "batch"
    ALONE = "alone"
    UNLIKE = "unlike"


def reproduce(
    data: Annotated[
        Path,
        typer.Argument(exists=True, file_okay=False, help="The Kermany set, with train and test."),
    ],
    preset: Annotated[
        Literal["quick", "long", "paper"],
        typer.Option(
            help="quick suits two cores; paper is the full protocol, for a GPU; long is its "
            "schedule on small images."
        ),
    ] = "quick",
    only: Annotated[
        list[Experiment] | None,
        typer.Option(
            help="An experiment to run; may be repeated (all). headline is the federation "
            "against central SE-ResNet-BN."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Where results go (PNEUMOFED_HOME/reproduce/PRESET)."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Of every run.")] = 0,
) -> None:
    """Run the paper's experiments, and write tables and plots. Run it again to resume."""
    from app.core.errors import InvalidInput
    from app.core.settings import Settings
    from ml.paper import design, report, running

    out = out or Settings().private_folder("reproduce") / preset
    runs, results = design.runs_of(only or Experiment), {}
    try:
        laboratory = running.Laboratory(data, out, design.PRESETS[preset], seed)
        with progress_bar("Decoding") as progress:
            laboratory.decode(progress)
        for number, run in enumerate(runs, start=1):
            title = f"Run {number} of {len(runs)}: {run.name}"
            with progress_bar(title) as progress:
                results[run] = laboratory.result(run, progress)
            accuracy = results[run].history[-1]["validation_accuracy"]
            remarks.print(f"{title}. Validation accuracy {accuracy:.1%}.")
    except (running.UnusableData, running.Diverged) as failure:
        raise InvalidInput("cannot_reproduce", str(failure)) from None
    print(report.write(out, laboratory, results))
