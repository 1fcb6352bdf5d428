"""Commands that back a node up, and restore it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.accounts.roles import COMMAND_LINE
from app.cli.homes import existing_node
from app.cli.terminal import progress_bar, remarks
from app.core.formats import counted

if TYPE_CHECKING:
    from app.core.node import Node


def backup_key(file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file.")]) -> None:
    """Make a key for backups. It writes the private half to FILE, and prints the public half."""
    from app.operations import encryption

    print(encryption.new_key(file))
    remarks.print(f"Keep {file} away from the node. Without it, no such backup can be restored.")


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file.")],
    encrypt_to: Annotated[
        list[str] | None,
        typer.Option(metavar="PUBLIC_KEY", help="From `backup-key`, age or SSH; may be repeated."),
    ] = None,
) -> None:
    """Write the database, images, weights and certificate to one file. The node may be serving."""
    from app.operations import backups

    with progress_bar("Backing up") as progress:
        copied, faults = backups.write(
            node := existing_node(), file, COMMAND_LINE.actor, progress, encrypt_to or []
        )
    state = "It is encrypted." if encrypt_to else "It holds patient data, unencrypted."
    print(f"Wrote {file}, with {counted(copied, 'file')} from {node.home}. {state}")
    for fault in faults:
        remarks.print(f"Not in the backup: {fault}")
    _require_served_weights(node)


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="What `backup` wrote.")],
    key: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The private key of an encrypted backup."),
    ] = None,
    erasures: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="The newest erasures.json, to erase again the patients erased since the backup.",
        ),
    ] = None,
) -> None:
    """Make a node from a backup, in a new home with an empty database."""
    from app.core.settings import Settings
    from app.operations import restoring

    with progress_bar("Restoring") as progress:
        node, faults = restoring.restore(
            Settings(), file, COMMAND_LINE.actor, progress, key, erasures
        )
    print(f"Restored into {node.home}. Start it with: pneumofed serve")
    remarks.print(
        f"The patients listed in {erasures} stay erased."
        if erasures
        else f"If a patient was erased after this backup, copy the newest {node.erasures.name} to "
        f"{node.home} first. The node then erases them again as it starts."
    )
    for fault in faults:
        remarks.print(f"Not restored: {fault}")
    _require_served_weights(node)


def _require_served_weights(node: "Node") -> None:
    from app.core.errors import Conflict
    from app.operations.backup_format import served_weights_fault

    if fault := served_weights_fault(node):
        raise Conflict("weights_damaged", f"{fault} Roll back, or take them from another backup.")
