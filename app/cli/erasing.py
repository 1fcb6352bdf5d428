"""Commands that erase a patient."""

import sys
from typing import Annotated

import typer

from app.accounts.roles import COMMAND_LINE
from app.cli.homes import existing_node
from app.cli.terminal import results


def erase(
    patient: Annotated[str, typer.Option(metavar="ID", help="The whole id, in any spelling.")],
    issuer: Annotated[
        str | None, typer.Option(help='Who gave out the id, if several did. "" is for none.')
    ] = None,
    even_if_absent: Annotated[
        bool, typer.Option("--even-if-absent", help="For a patient who is only in backups by now.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Show what this node holds of one patient, and then remove all of it for good."""
    from app.operations import erasing

    named, node = (
        erasing.Patient(patient=patient, issuer=issuer, even_if_absent=even_if_absent),
        existing_node(),
    )
    plan = erasing.plan(node, named, COMMAND_LINE.actor)
    for study in plan.studies:
        whose = filter(None, [study.patient_id, study.issuer, study.patient_name])
        day = study.taken_on or study.added_at.date()
        results.print(f"{study.id}  {day}  {study.accession_number or '-'}  {', '.join(whose)}")
    for note in plan.notes:
        results.print(note)
    if not (yes or _confirmed(f"Erase {plan.extent} for good?")):
        sys.exit("Nothing was erased. To erase without being asked, add --yes.")
    done = erasing.erase(node, named, COMMAND_LINE.actor, [study.id for study in plan.studies])
    results.print(f"Erased {done.extent}.", *(n for n in done.notes if n not in plan.notes))
    results.print(f"Earlier backups still hold them. Keep a copy of {node.erasures} with those.")


def _confirmed(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:  # There is no terminal to answer at.
        return False


def compact() -> None:
    """Rewrite the database's files, so that they hold no trace of deleted studies."""
    from app.core.errors import Unavailable
    from app.operations import erasing

    if not erasing.compact(existing_node()):
        raise Unavailable(
            "busy", "The database is too busy, or the disk too full. Try again later."
        )
    print("The database has been rewritten.")
