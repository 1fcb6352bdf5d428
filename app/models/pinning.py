"""An admin's hand on the version that this node serves. The other hospitals are not affected."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.errors import Conflict
from app.core.node import Node
from app.models import registry
from app.models.tables import ServingState, StoredVersion
from app.models.version import ModelVersion


def servable(session: Session, node: Node, version_id: str) -> ModelVersion:
    version = registry.with_weights(session, node.weights, version_id)
    if not session.get_one(StoredVersion, version_id).passed_gate:
        detail = f"Version {version_id} was not promoted, so it cannot be served."
        raise Conflict("held_back", detail)
    return version


def pin(session: Session, node: Node, version_id: str, notes: Sequence[str] = ()) -> ModelVersion:
    """Serve this version, whatever the hub promotes from now on."""
    ServingState.locked(session).pinned = True
    version, going_back = (
        servable(session, node, version_id),
        version_id in registry.served_before(session),
    )
    registry.serve(session, version, " ".join(["An admin pinned it.", *notes]), going_back)
    return version


def unpin(session: Session) -> None:
    """Follow the federation again. Its version is validated here anew, even if it failed before."""
    state = ServingState.locked(session)
    state.pinned = False
    if state.promoted_version_id not in (None, state.served_version_id):
        session.get_one(StoredVersion, state.promoted_version_id).local_validation_json = None
    audit.record(session, Topic.MODEL, "unpinned", state.served_version_id or "")


def predecessor(session: Session, node: Node) -> str | None:
    held = set(registry.held(session, node.weights))
    return next((each for each in registry.served_before(session) if each in held), None)
