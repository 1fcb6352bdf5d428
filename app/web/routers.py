"""Routers that check who is calling, and how much they send.

Every router is built here with a guard, so no route is open by omission. The guard runs before
the body is read, where a FastAPI dependency would first let a stranger upload 100 MB.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Message

from app.core.formats import file_size
from app.core.node import Node
from app.web.dependencies import committing, this_node
from app.web.errors import ANY_PROBLEM
from app.web.guards import Guard, anyone, invited
from app.web.load_shedding import LoadShedder
from app.web.unknown_fields import refuse_unknown_fields

SMALL_BODY = 64_000
"""The limit for forms and messages, and the allowance for the form around a file."""
STALLED_SECONDS = 60
PIECE_BYTES = 1_000_000
"""Each piece of a body is handed to a thread to be spooled, so fewer pieces are quicker."""
_BEARER = HTTPBearer(auto_error=False, description="An API token, or a site's credential.")


def api_router(
    guard: Guard,
    max_file_bytes: int = 0,
    shedder: Callable[[Node], LoadShedder] | None = None,
    **options: Any,
) -> APIRouter:
    class GuardedRoute(APIRoute):
        def __init__(self, path: str, endpoint: Callable[..., Any], **details: Any) -> None:
            super().__init__(path, committing(endpoint), **details)

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                with this_node(request).service(shedder) if shedder else nullcontext():
                    await run_in_threadpool(guard, request)
                    request = _limited(request, max_file_bytes)
                    try:
                        await refuse_unknown_fields(request, self)
                        return await handle(request)
                    except Exception:
                        await request.close()
                        raise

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

    async def next_message() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(STALLED_SECONDS):
                message = await request.receive()
        except TimeoutError:  # Or a stalled upload would keep its place in the queue for good.
            raise HTTPException(408, "The upload stalled.") from None
        received += len(message.get("body", b""))
        check(received)
        return message

    async def receive() -> Message:
        before, pieces = received, []
        while True:
            message = await next_message()
            pieces.append(message.get("body", b""))
            if not message.get("more_body") or received - before >= PIECE_BYTES:
                return {**message, "body": b"".join(pieces)}

    check(int(request.headers.get("Content-Length", 0)))
    return Request(request.scope, receive)
