"""Who may call a route, and how much they may send.

Every router is built here with a guard, so no route is open by omission. The guard runs before
the body is read, where a FastAPI dependency would first let a stranger upload 100 MB.
"""

import asyncio
import hmac
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Message

from app.accounts import sign_in, tokens
from app.accounts.roles import Role
from app.federation import members
from app.federation.messages import PROTOCOL, PROTOCOL_HEADER
from app.fields import displayable
from app.formats import file_size
from app.problems import Problem
from app.web.admission import Admission
from app.web.dependencies import committing, this_node
from app.web.errors import ANY_PROBLEM

Guard = Callable[[Request], None]

SMALL_BODY = 64_000
"""The limit for forms and messages, and the allowance for the form around a file."""
STALLED_SECONDS = 60
_SAFE_METHODS = ("GET", "HEAD")
_BEARER = HTTPBearer(auto_error=False, description="An API token, or a site's credential.")


def anyone(request: Request) -> None:
    """Open, but not to another web site acting through a visitor's browser."""
    origin = request.headers.get("Sec-Fetch-Site", "same-origin")
    if request.method not in _SAFE_METHODS and origin != "same-origin":
        raise Problem(403, "csrf", "The request came from another web site.")


def _identify(request: Request, *roles: Role) -> None:
    token = _bearer_token(request)
    with this_node(request).transaction() as session:
        if token:
            caller = tokens.caller_of(session, token)
        else:
            caller = sign_in.caller_of(session, session_secret(request))
    if caller is None:
        raise _unauthenticated("Sign in, or send a valid API token.")
    if not token and request.method not in _SAFE_METHODS:
        expected = sign_in.csrf_token(session_secret(request))
        if not hmac.compare_digest(
            request.headers.get("X-CSRF-Token", "").encode(), expected.encode()
        ):
            raise Problem(403, "csrf", "This page is out of date. Reload it and try again.")
    request.state.caller = caller
    if caller.role not in roles:
        raise Problem(403, "forbidden", f"This needs the {' or '.join(roles)} role.")
    request.state.actor = caller.actor


def readers(request: Request) -> None:
    """Signed in, or by token."""
    _identify(request, Role.RADIOLOGIST, Role.ADMIN)


def admins(request: Request) -> None:
    _identify(request, Role.ADMIN)


def monitors(request: Request) -> None:
    _identify(request, Role.METRICS, Role.ADMIN)


def people(request: Request) -> None:
    readers(request)
    if request.state.caller.user_id is None:
        raise Problem(403, "forbidden", "This is for signed-in people, not for tokens.")


def sites(request: Request) -> None:
    with this_node(request).transaction() as session:
        site = members.by_credential(session, _bearer_token(request))
    if site is None:
        raise _unauthenticated("The hub does not know this site, or has revoked it.")
    _check_protocol(request)
    request.state.site, request.state.actor = site, f"site {site.name}"


def invited(request: Request) -> None:
    """A site with no credential yet. The route checks its invitation."""
    anyone(request)
    _check_protocol(request)


def _check_protocol(request: Request) -> None:
    if (spoken := request.headers.get(PROTOCOL_HEADER, "none")) != PROTOCOL:
        detail = (
            f"The site speaks protocol {displayable(spoken, 20)}, and the hub speaks {PROTOCOL}. "
            f"Run the same release at both; the hub's is {version('pneumofed')}."
        )
        raise Problem(409, "version_mismatch", detail)


def _unauthenticated(detail: str) -> Problem:
    return Problem(401, "unauthenticated", detail, {"WWW-Authenticate": "Bearer"})


def _bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, so two nodes on one host need different names."""
    return f"pneumofed_{this_node(request).id}"


def session_secret(request: Request) -> str:
    return request.cookies.get(cookie_name(request), "")


def api_router(
    guard: Guard, max_file_bytes: int = 0, admission: Admission | None = None, **options: Any
) -> APIRouter:
    class GuardedRoute(APIRoute):
        def __init__(self, path: str, endpoint: Callable[..., Any], **details: Any) -> None:
            super().__init__(path, committing(endpoint), **details)

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                with admission or nullcontext():
                    await run_in_threadpool(guard, request)
                    return await handle(_limited(request, max_file_bytes))

            return guarded

    documentation = [] if guard in (anyone, invited) else [Depends(_BEARER)]
    return APIRouter(
        route_class=GuardedRoute, dependencies=documentation, responses=ANY_PROBLEM, **options
    )


def page_router(guard: Guard) -> APIRouter:
    def guard_page(request: Request) -> None:
        request.state.is_page = True
        guard(request)

    return api_router(guard_page, include_in_schema=False)


def _limited(request: Request, max_file_bytes: int) -> Request:
    """The same request, refusing a body past the limit: by its header, or else as it arrives."""
    received = 0

    def check(size: int) -> None:
        if size > max_file_bytes + SMALL_BODY:
            raise HTTPException(
                413, f"The upload is larger than {file_size(max_file_bytes or SMALL_BODY)}."
            )

    async def receive() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(STALLED_SECONDS):
                message = await request.receive()
        except TimeoutError:  # Or a stalled upload would keep its place in the queue for good.
            raise HTTPException(408, "The upload stalled.") from None
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("Content-Length", 0)))
    return Request(request.scope, receive)
