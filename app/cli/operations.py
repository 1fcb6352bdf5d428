"""Commands that look after a node."""

import json
from typing import Annotated

import typer


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="A list of the findings.")] = False,
) -> None:
    """Check this node and its way to the hub, and name the cause of what is wrong."""
    from dataclasses import asdict

    from app.operations.doctor import examine
    from app.operations.findings import Health

    findings = list(examine())
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings], indent=2))
    else:
        for finding in findings:
            print(f"{finding.health:5} {finding.check:12} {finding.detail}")
    if any(finding.health == Health.FAULT for finding in findings):
        raise typer.Exit(1)
