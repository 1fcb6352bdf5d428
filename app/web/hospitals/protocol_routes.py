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

from app.core.blobs import BlobStore
from app.core.errors import found
from app.core.fields import Digest, Number
from app.core.node import Node
from app.hub import briefings, deliveries, members, runs
from app.protocol.messages import (
    Admission,
    Briefing,
    CheckIn,
    Greeting,
    Opening,
    Origin,
    Receipt,
    Redemption,
    Scores,
)
from app.protocol.recipe import RecipeRequest
from app.protocol.updates import MAX_MASKED_BYTES, MaskedClaim, Offer, Release, UpdateClaim
from app.web import guards
from app.web.dependencies import Db, TheSite, ThisNode
from app.web.routers import api_router
from ml.federated import deltas

entering = api_router(guards.invited, prefix="/hub", tags=["Hub protocol"])
messaging = api_router(guards.sites, prefix="/hub", tags=["Hub protocol"])
uploading = api_router(guards.sites, deltas.MAX_BYTES, prefix="/hub", tags=["Hub protocol"])
uploading_masked = api_router(guards.sites, MAX_MASKED_BYTES, prefix="/hub", tags=["Hub protocol"])

_BYTES = "application/octet-stream"
_BINARY_BODY = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}


def _updates_in_memory(_node: Node) -> threading.BoundedSemaphore:
    """A hundred updates that arrive together are checked two at a time."""
    return threading.BoundedSemaphore(2)


def _check_in_turn(_node: Node) -> threading.Lock:
    """SQLite's waiters poll for the node's lock, so among a crowd of them one can wait for ever."""
    return threading.Lock()


@entering.post("/members", status_code=201)
def redeem_invitation(redemption: Redemption, session: Db) -> Admission:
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
def check_in(message: CheckIn, site: TheSite, session: Db, node: ThisNode) -> Briefing:
    """Say how the site is doing, and hear what to do next."""
    with node.service(_check_in_turn):
        return briefings.check_in(session, site, message)


@messaging.get("/news", status_code=204)
async def wait_for_news(
    phase: str, node: ThisNode, seconds: Annotated[float, Query(ge=0, le=10)] = 1
) -> None:
    """Answers once the open round has left this `phase`, or after `seconds`."""
    with node.round_has_moved.for_task() as moved, suppress(TimeoutError):
        if await run_in_threadpool(briefings.phase, node) == phase:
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
    return Origin(base=briefings.base_of(session, node, digest))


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


Spooled = Annotated[IO[bytes], Depends(_spooled)]


@uploading.put("/rounds/{number}/update", openapi_extra={"requestBody": _BINARY_BODY})
def deliver_update(
    number: Number,
    claim: Annotated[UpdateClaim, Query()],
    body: Spooled,
    site: TheSite,
    session: Db,
    node: ThisNode,
) -> Receipt:
    """The site's packed weight delta. Sending it again changes nothing."""
    with node.service(_updates_in_memory):
        return deliveries.receive_update(session, node, site, number, claim, body.read())


@messaging.put("/rounds/{number}/offer")
def deliver_offer(
    number: Number, offer: Offer, site: TheSite, session: Db, node: ThisNode
) -> Receipt:
    """In a masked round, what a site sends in place of its update once it has trained."""
    return deliveries.receive_offer(session, node, site, number, offer)


@uploading_masked.put("/rounds/{number}/masked", openapi_extra={"requestBody": _BINARY_BODY})
def deliver_masked_update(
    number: Number,
    claim: Annotated[MaskedClaim, Query()],
    body: Spooled,
    site: TheSite,
    session: Db,
    node: ThisNode,
) -> Receipt:
    """A sealed share for each site of the group, and then the site's masked integers."""
    with node.service(_updates_in_memory):
        return deliveries.receive_masked(session, node, site, number, claim, body.read())


@messaging.put("/rounds/{number}/shares")
def release_shares(
    number: Number, release: Release, site: TheSite, session: Db, node: ThisNode
) -> Receipt:
    """Three sites' shares take the self-masks off the group's sum."""
    return deliveries.receive_release(session, node, site, number, release)


@messaging.put("/rounds/{number}/scores")
def deliver_scores(
    number: Number, scores: Scores, site: TheSite, session: Db, node: ThisNode
) -> Receipt:
    return deliveries.receive_scores(session, node, site, number, scores)
