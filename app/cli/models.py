"""Commands about model versions."""

import json
from pathlib import Path
from typing import Annotated

import typer

from app.accounts.roles import COMMAND_LINE
from app.cli.terminal import results
from app.core.formats import decimal

Version = Annotated[str, typer.Argument(help="Its id, as `pneumofed models` shows it.")]


def models(
    as_json: Annotated[bool, typer.Option("--json", help="With each hospital's results.")] = False,
) -> None:
    """Show the versions, their parents, and why each was served or held back."""
    from rich.table import Table

    from app.models.tables import ServingState
    from app.operations import lineage
    from app.operations.startup import open_node

    node = open_node()
    with node.transaction() as session:
        stories, pinned = lineage.stories(session, node), ServingState.of(session).pinned
    if as_json:
        print(json.dumps([story.model_dump(mode="json") for story in stories], indent=2))
        return
    table = Table(box=None)
    for heading in ("Version", "Parent", "Standing", "AUC", "Why"):
        table.add_column(heading, no_wrap=heading != "Why")
    for story in stories:
        standing = "pinned" if pinned and story.standing == "serving" else story.standing
        why = f"{story.verdict or story.origin} {story.trial.outcome if story.trial else ''}"
        auc = decimal(story.metrics.auc if story.metrics else None)
        table.add_row(story.id, story.parent, standing.replace("_", " "), auc, why)
    results.print(table, soft_wrap=False)


def approve(version: Version) -> None:
    """Serve a promoted version although it answers fewer of this node's films."""
    from app.operations import versions
    from app.operations.startup import open_node

    versions.approve(open_node(), version, COMMAND_LINE.actor)
    print(f"Version {version} is served.")


def pin(version: Version) -> None:
    """Serve this version on this node, and adopt no other until `unpin`."""
    from app.operations import versions
    from app.operations.startup import open_node

    _, notes = versions.pin(open_node(), version, COMMAND_LINE.actor)
    print(f"Version {version} is served and pinned.", *notes, sep="\n")


def unpin() -> None:
    """Follow the federation's version again, once it has been validated here anew."""
    from app.models import pinning
    from app.operations.startup import open_node

    with open_node().transaction(COMMAND_LINE.actor) as session:
        pinning.unpin(session)
    print("This node follows the federation again.")


def rollback() -> None:
    """Serve and pin the version that this node served before."""
    from app.operations import versions
    from app.operations.startup import open_node

    version, notes = versions.roll_back(open_node(), COMMAND_LINE.actor)
    print(
        f"Version {version.id} is served and pinned. To undo it: pneumofed unpin", *notes, sep="\n"
    )


def export(
    version: Version,
    file: Annotated[Path | None, typer.Argument(help="By default pneumofed-VERSION.zip.")] = None,
) -> None:
    """Write a version's weights, calibration, threshold and scope to a new zip."""
    from app.core.errors import require_new
    from app.models import exporting
    from app.operations.startup import open_node

    node, file = open_node(), file or Path(f"pneumofed-{version}.zip")
    require_new(file)
    with node.transaction(COMMAND_LINE.actor) as session:
        content = exporting.as_zip(session, node, version)
    with file.open("xb") as written:
        written.write(content)
    print(file)
