"""The command that runs a whole federation on this machine."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def demo(
    data: Annotated[
        Path, typer.Argument(exists=True, help="Images in class folders, or a zip of them.")
    ],
    sites: Annotated[int, typer.Option(min=1, max=26, help="How many hospitals.")] = 3,
    rounds: Annotated[int, typer.Option(help="How many rounds.")] = 6,
    size: Annotated[int, typer.Option(help="The input size in pixels.")] = 128,
    start: Annotated[
        Literal["imagenet", "scratch"], typer.Option(help="Only imagenet needs a download.")
    ] = "imagenet",
    exit_after: Annotated[
        bool, typer.Option("--exit", help="Stop the nodes when the run ends.")
    ] = False,
) -> None:
    """Divide the patients among real nodes on this machine, and train a model from the start."""
    from app.cli import demo_federation
    from app.protocol.recipe import RecipeRequest

    recipe = RecipeRequest(start=start, rounds=rounds, patience=rounds, input_size=size)
    if not demo_federation.run(data, sites, recipe, keep_serving=not exit_after):
        raise typer.Exit(1)
