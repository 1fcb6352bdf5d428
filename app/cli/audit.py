"""Commands that check and export the audit log."""

import sys
from datetime import datetime
from typing import Annotated, Any

import typer

from app.accounts.roles import COMMAND_LINE
from app.cli.homes import existing_node
from app.cli.terminal import remarks

audit = typer.Typer(help="Check and export the audit log.", no_args_is_help=True)


def _not_empty(value: str | None) -> str | None:
    """An unset shell variable must not turn a check, or a filter, off."""
    if value is not None and not value.strip():
        raise typer.BadParameter("It is empty.")
    return value and value.strip()


def _text(help: str) -> Any:
    return typer.Option(help=help, callback=_not_empty)


Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A day in UTC, included.")]


@audit.command()
def verify(
    head: Annotated[
        str | None, _text("A hash from an earlier check, which must still be there.")
    ] = None,
) -> None:
    """Check that no entry has been changed or removed, and print the newest hash."""
    from app.audit import verifying
    from app.core.errors import Conflict

    with existing_node().transaction() as session:
        checked = verifying.verify(session, head and head.lower())
    if checked.fault:
        raise Conflict("broken_chain", checked.verdict)
    print(checked.head)
    remarks.print(checked.verdict)


@audit.command()
def export(
    patient: Annotated[str | None, _text("Only this patient's studies.")] = None,
    study: Annotated[str | None, _text("A study's id, UID or accession.")] = None,
    user: Annotated[str | None, _text("A user's or a token's name.")] = None,
    since: Day = None,
    until: Day = None,
) -> None:
    """Print the entries as CSV, oldest first."""
    from app.operations import audit_search

    days = {"since": since and since.date(), "until": until and until.date()}
    search = audit_search.Search(user=user, **days)
    with (node := existing_node()).transaction(COMMAND_LINE.actor) as session:
        lines = audit_search.export(session, node, search, audit_search.Whom(patient, study))
    sys.stdout.buffer.writelines(line.encode() for line in lines)
