"""The `pneumofed` command. Commands import what they need when they run, so that it starts fast."""

import sys
from typing import Annotated

import typer

from app.cli import (
    access,
    audit,
    backups,
    connections,
    demo,
    erasing,
    evaluation,
    importing,
    membership,
    models,
    operations,
    predicting,
    privacy,
    reproduce,
    serving,
    training,
    validation,
)
from app.core import memory, platforms

cli = typer.Typer(
    help="Pneumonia decision support that hospitals train together without sharing an image. "
    "Commands act on the node in PNEUMOFED_HOME (by default ~/.pneumofed).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(serving.serve)
cli.command()(serving.worker)
cli.command()(predicting.predict)
cli.command()(evaluation.evaluate)
cli.command()(validation.validate)
cli.command()(validation.revert)
cli.command()(validation.shadow)
cli.command("import")(importing.import_images)
cli.add_typer(connections.pacs, name="pacs")
cli.add_typer(connections.webhook, name="webhook")
cli.command()(access.token)
cli.command()(access.password)
cli.command()(membership.invite)
cli.command()(membership.join)
cli.command()(membership.leave)
cli.command()(membership.revoke)
cli.command()(privacy.privacy)
cli.command()(training.train)
cli.command()(training.rounds)
cli.command()(models.models)
cli.command()(models.approve)
cli.command()(models.pin)
cli.command()(models.unpin)
cli.command()(models.rollback)
cli.command()(models.export)
cli.command()(operations.doctor)
cli.add_typer(audit.audit, name="audit")
cli.command()(erasing.erase)
cli.command()(erasing.compact)
cli.command()(backups.backup)
cli.command()(backups.backup_key)
cli.command()(backups.restore)
cli.command()(demo.demo)
cli.command()(reproduce.reproduce)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pneumofed {version('pneumofed')}")
        raise typer.Exit


@cli.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the release."),
    ] = False,
) -> None:
    pass


def main() -> None:
    platforms.require_supported()
    memory.spare_numpy_its_threads()
    try:
        cli(prog_name="pneumofed")
    except Exception as error:
        from app.cli.failures import explanation

        if message := explanation(error):
            sys.exit(f"Error: {message}")
        raise
