"""What a route can ask for by annotating a parameter."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Request
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.core.database import act_as
from app.core.node import Node
from app.hub.tables import Site


def this_node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


async def _node(request: Request) -> Node:
    return this_node(request)  # FastAPI would give a plain function a thread of its own.


async def _session(request: Request) -> Session:
    session = this_node(request).session()
    act_as(session, getattr(request.state, "actor", "nobody"))
    return session


ThisNode = Annotated[Node, Depends(_node)]
Db = Annotated[Session, Depends(_session)]
"""Name the parameter `session`. It commits when the route returns."""


def committing(route: Callable[..., Any]) -> Callable[..., Any]:
    """End the route's transaction in the route's own thread.

    A dependency that did so would hold its locks while it queued for another thread, and under
    load every thread can be waiting for those very locks.
    """
    if "session" not in inspect.signature(route).parameters:
        return route

    @functools.wraps(route)
    def in_transaction(*, session: Session, **arguments: Any) -> Any:
        with session:
            answer = route(session=session, **arguments)
            session.commit()
        return answer

    return in_transaction


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _site(request: Request, session: Db) -> Site:
    site: Site = request.state.site
    return session.merge(site, load=False)


TheCaller = Annotated[Caller, Depends(_caller)]
TheSite = Annotated[Site, Depends(_site)]
