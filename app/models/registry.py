"""The versions that this node holds, and the pointers to the promoted and the served one."""

import functools
from importlib.resources import files

from sqlalchemy import Select, String, cast, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.blobs import BlobStore
from app.core.errors import Conflict, Unavailable, found
from app.models.tables import ServingState, StoredVersion
from app.models.version import ModelVersion

SHIPPED = files("ml") / "shipped"

_MANIFESTS = select(cast(StoredVersion.manifest, String))
_SERVED = _MANIFESTS.join(ServingState, ServingState.served_version_id == StoredVersion.id)
_PROMOTED = _MANIFESTS.join(ServingState, ServingState.promoted_version_id == StoredVersion.id)


def add(session: Session, version: ModelVersion) -> StoredVersion:
    if (stored := session.get(StoredVersion, version.id)) is None:
        stored = StoredVersion(id=version.id, manifest=version.model_dump(mode="json"))
        stored.weights, stored.parent_id = version.weights, version.parent
        session.add(stored)
        session.flush()
    return stored


def promote(session: Session, version: ModelVersion) -> None:
    """Note that the hub's gate has passed it. `app.site.adoption` decides whether to serve it."""
    state = ServingState.locked(session)
    stored = add(session, version)
    stored.passed_gate, stored.local_validation_json = True, None
    state.promoted_version_id = version.id


def serve(session: Session, version: ModelVersion, why: str, going_back: bool = False) -> None:
    """Requests read this pointer one by one, so the change needs no restart and fails none.

    The weights must be in the node's store already.
    """
    state = ServingState.locked(session)
    stored = add(session, version)
    if not going_back and state.served_version_id != version.id:
        stored.replaced_id = state.served_version_id
    state.served_version_id = version.id
    audit.record(session, Topic.MODEL, "began serving", version.id, {"why": why})


def offer_shipped(session: Session, weights: BlobStore) -> ModelVersion:
    """Promote the version that came with the package."""
    weights.add((SHIPPED / "weights.safetensors").read_bytes())
    promote(session, shipped())
    return shipped()


def shipped() -> ModelVersion:
    return _parsed((SHIPPED / "version.json").read_text())


def served(session: Session) -> ModelVersion | None:
    return _one(session, _SERVED)


def promoted(session: Session) -> ModelVersion | None:
    return _one(session, _PROMOTED)


def require_served(session: Session) -> ModelVersion:
    if version := served(session):
        return version
    raise Unavailable("no_model", "No model has passed validation on this node yet.")


def get(session: Session, version_id: str) -> ModelVersion:
    return found(_one(session, _MANIFESTS.where(StoredVersion.id == version_id)), "model version")


def with_weights(session: Session, weights: BlobStore, version_id: str) -> ModelVersion:
    version = get(session, version_id)
    if version.weights not in weights:
        detail = f"The weights of version {version_id} have been pruned, or have not arrived."
        raise Conflict("no_weights", detail)
    return version


def served_before(session: Session) -> list[str]:
    """The way back from the served version, without those that were rolled back from."""
    replaced = dict(session.execute(select(StoredVersion.id, StoredVersion.replaced_id)).all())
    way, step = [], replaced.pop(ServingState.of(session).served_version_id or "", None)
    while step in replaced:
        way.append(step)
        step = replaced.pop(step)
    return way


def newest_first(session: Session) -> list[StoredVersion]:
    return list(session.scalars(select(StoredVersion).order_by(StoredVersion.added_at.desc())))


def held(session: Session, weights: BlobStore) -> list[str]:
    """The versions whose weights are here, newest first."""
    here = {file.name for file in weights.files()}
    rows = select(StoredVersion.id, StoredVersion.weights).order_by(StoredVersion.added_at.desc())
    return [version_id for version_id, digest in session.execute(rows) if digest in here]


def _one(session: Session, manifests: Select[str]) -> ModelVersion | None:
    session.flush()
    manifest = session.connection().scalar(manifests)
    return _parsed(manifest) if manifest else None


@functools.lru_cache(maxsize=8)  # Every prediction needs its version, and parsing is slow.
def _parsed(manifest: str) -> ModelVersion:
    return ModelVersion.model_validate_json(manifest)
