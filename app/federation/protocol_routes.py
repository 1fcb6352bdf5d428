"""What sites call, the hub's own site included."""

import asyncio
import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import IO, Annotated

from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from app.blobs import BlobStore
from app.federation import deliveries, members, protocol, runs
from app.federation.messages import (
    Briefing,
    CheckIn,
    Greeting,
    Membership,
    Opening,
    Origin,
    Receipt,
    Redemption,
    Scores,
    UpdateClaim,
)
from app.federation.recipe import RecipeRequest
from app.fields import Digest, Number
from app.problems import found
from app.web import guards
from app.web.dependencies import Db, TheSite, ThisNode
from app.web.routers import api_router
from ml import deltas

entering = api_router(guards.invited, prefix="/hub", tags=["Hub protocol"])
messaging = api_router(guards.sites, prefix="/hub", tags=["Hub protocol"])
uploading = api_router(guards.sites, deltas.MAX_BYTES, prefix="/hub", tags=["Hub protocol"])

_BYTES = "application/octet-stream"
_BINARY_BODY = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}
_checking = threading.BoundedSemaphore(2)
"""Held while an update is in memory, so that a hundred at once take no more than two."""


@entering.post("/members", status_code=201)
def redeem_invitation(redemption: Redemption, session: Db) -> Membership:
    """Trade an invitation's secret for the site's credential."""
    return members.admit(session, redemption.secret)


@messaging.get("/membership")
def greet(site: TheSite) -> Greeting:
    """Changes nothing, so it can test the connection."""
    return Greeting(name=site.name)


@messaging.delete("/membership", status_code=204)
def resign(site: TheSite, session: Db) -> None:
    members.revoke(session, site.id, action="left")


@messaging.post("/check-in")
def check_in(message: CheckIn, site: TheSite, session: Db) -> Briefing:
    """Say how the site is doing, and hear what to do next."""
    return protocol.check_in(session, site, message)


@messaging.get("/news", status_code=204)
async def wait_for_news(
    phase: str, node: ThisNode, seconds: Annotated[float, Query(ge=0, le=10)] = 1
) -> None:
    """Answers once the open round has left this `phase`, or after `seconds`."""
    with node.round_has_moved.heard_by_task() as moved, suppress(TimeoutError):
        if await run_in_threadpool(protocol.phase, node) == phase:
            await asyncio.wait_for(moved.wait(), seconds)


@messaging.post("/runs")
def open_or_join_run(request: RecipeRequest, site: TheSite, session: Db, node: ThisNode) -> Opening:
    return runs.open_or_join(session, node, site, request)


@messaging.post("/runs/{run_id}/cancel", status_code=204)
def cancel_own_run(run_id: Number, site: TheSite, session: Db) -> None:
    runs.cancel(session, site, run_id)


@messaging.get("/weights/{digest}", response_class=FileResponse)
def download_weights(digest: Digest, node: ThisNode) -> FileResponse:
    return _file(node.weights, digest)


@messaging.get("/weights/{digest}/origin")
def find_origin(digest: Digest, session: Db, node: ThisNode) -> Origin:
    return Origin(base=protocol.base_of(session, node, digest))


@messaging.get("/weights/{digest}/step", response_class=FileResponse)
def download_step(digest: Digest, node: ThisNode) -> FileResponse:
    """The packed delta that turns the origin's weights into these, bit for bit."""
    return _file(node.steps, digest)


def _file(store: BlobStore, digest: str) -> FileResponse:
    path = store.path(digest) if digest in store else None
    return FileResponse(found(path, "weights file"), media_type=_BYTES)


async def _spooled(request: Request, node: ThisNode) -> AsyncIterator[IO[bytes]]:
    with tempfile.TemporaryFile(dir=node.home) as body:
        async for chunk in request.stream():
            body.write(chunk)
        body.seek(0)
        yield body


@uploading.put("/rounds/{number}/update", openapi_extra={"requestBody": _BINARY_BODY})
def deliver_update(
    number: Number,
    claim: Annotated[UpdateClaim, Query()],
    body: Annotated[IO[bytes], Depends(_spooled)],
    site: TheSite,
    session: Db,
    node: ThisNode,
) -> Receipt:
    """The site's packed weight delta. Sending it again changes nothing."""
    with _checking:
        return deliveries.receive_update(session, node, site, number, claim, body.read())


@messaging.put("/rounds/{number}/scores")
def deliver_scores(
    number: Number, scores: Scores, site: TheSite, session: Db, node: ThisNode
) -> Receipt:
    return deliveries.receive_scores(session, node, site, number, scores)
