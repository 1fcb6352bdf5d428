"""Commands that let programs and people in."""

from typing import Annotated

import typer

from app.accounts.roles import COMMAND_LINE, Role
from app.cli.terminal import remarks


def token(
    name: Annotated[str, typer.Argument(help="What will use the token.")],
    role: Annotated[Role, typer.Option(help="What the token may do.")] = Role.RADIOLOGIST,
    days: Annotated[int | None, typer.Option(help="Until it expires (never).")] = None,
) -> None:
    """Print a new API token."""
    from app.accounts import tokens
    from app.accounts.schemas import NewToken
    from app.operations.startup import open_node

    with open_node().transaction(COMMAND_LINE.actor) as session:
        issued = tokens.issue(session, NewToken(name=name, role=role, days=days), COMMAND_LINE)
    print(issued.token)


def password(name: Annotated[str, typer.Argument(help="The user's name.")]) -> None:
    """Set a local user's password and lift any lock-out, for when no admin can sign in."""
    from app.accounts import users
    from app.accounts.schemas import UserChange
    from app.core.errors import found
    from app.operations.startup import open_node

    node = open_node()
    with node.transaction() as session:
        user = found(users.by_name(session, name), "user")
    typed = typer.prompt("New password", hide_input=True, confirmation_prompt=True)
    with node.transaction(COMMAND_LINE.actor) as session:
        users.change(session, user.id, UserChange(password=typed))
    still = " The account is still disabled." if user.disabled else ""
    remarks.print(f"Changed the password of {user.name}.{still}")
