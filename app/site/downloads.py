"""Getting the hub's weights: as one round's step where that will do, and otherwise whole."""

from contextlib import suppress

from app.core.blobs import digest_of
from app.core.errors import NotFound, PeerFailure
from app.core.node import Node
from app.site.client import HubClient
from ml.federated.deltas import Delta
from ml.network import weights


def fetch_weights(node: Node, digest: str) -> None:
    if digest in node.weights:
        return
    hub = HubClient.of(node)
    try:
        content = _by_step(node, hub, digest) or _checked(hub.weights(digest), digest)
        weights.check_fit(weights.from_bytes(content))
    except weights.InvalidWeights as fault:
        raise PeerFailure("bad_weights", f"The hub's weights were refused. {fault}") from None
    node.weights.add(content)


def _by_step(node: Node, hub: HubClient, digest: str) -> bytes | None:
    base = hub.origin(digest).base
    if base is None or base not in node.weights:
        return None
    with suppress(NotFound, weights.InvalidWeights):  # The step may have been pruned meanwhile.
        step = Delta.unpack(hub.step(digest))
        stepped = step.added_to(weights.from_bytes(node.weights.read(base)))
        return _checked(weights.to_bytes(stepped), digest)
    return None


def _checked(content: bytes, digest: str) -> bytes:
    if digest_of(content) != digest:
        raise weights.InvalidWeights("They do not match their hash.")
    return content
