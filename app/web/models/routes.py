from fastapi import Response
from fastapi.responses import FileResponse

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.fields import HexId, Input
from app.models import exporting, pinning, registry
from app.models.version import ModelVersion
from app.operations import lineage, versions
from app.operations.lineage import Story
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.downloads import attachment
from app.web.guards import admins, readers
from app.web.routers import api_router

reading = api_router(readers, prefix="/api/models", tags=["Models"])
managing = api_router(admins, prefix="/api", tags=["Models"])

_ZIP = "application/zip"


class Pin(Input):
    version: HexId


@reading.get("/served")
def served_version(session: Db) -> ModelVersion:
    """The version that answers `/predict` on this node."""
    return registry.require_served(session)


@reading.get("/{version_id}")
def get_version(version_id: HexId, session: Db) -> ModelVersion:
    return registry.get(session, version_id)


@managing.get("/models")
def list_versions(session: Db) -> list[ModelVersion]:
    """Every version on this node, newest first, whether served or held back."""
    return [stored.version for stored in registry.newest_first(session)]


@managing.get("/lineage")
def trace_lineage(session: Db, node: ThisNode) -> list[Story]:
    """Each version's parent, its results at each hospital, and why it was served or held back."""
    return lineage.stories(session, node)


@managing.get("/models/{version_id}/weights", response_class=FileResponse)
def download_weights(version_id: HexId, session: Db, node: ThisNode) -> FileResponse:
    """The weights alone, as a safetensors file."""
    path = node.weights.path(registry.with_weights(session, node.weights, version_id).weights)
    audit.record(session, Topic.MODEL, "exported", version_id)
    return FileResponse(path, filename=f"pneumofed-{version_id}.safetensors")


@managing.get(
    "/models/{version_id}/export", response_class=Response, responses={200: {"content": {_ZIP: {}}}}
)
def export_version(version_id: HexId, session: Db, node: ThisNode) -> Response:
    """A zip of `weights.safetensors` and `version.json`."""
    headers = attachment(f"pneumofed-{version_id}.zip")
    return Response(exporting.as_zip(session, node, version_id), 200, headers, _ZIP)


@managing.put("/pin")
def pin_version(pin: Pin, node: ThisNode, caller: TheCaller) -> ModelVersion:
    """Serve a version that has passed the gate, and adopt no other until the pin is removed."""
    return versions.pin(node, pin.version, caller.actor)[0]


@managing.delete("/pin", status_code=204)
def unpin(session: Db) -> None:
    """Follow the federation again, once its version has been validated here anew."""
    pinning.unpin(session)


@managing.post("/rollback")
def roll_back(node: ThisNode, caller: TheCaller) -> ModelVersion:
    """Pin the version that was served before this one."""
    return versions.roll_back(node, caller.actor)[0]


@managing.post("/models/{version_id}/approval")
def approve_version(version_id: HexId, node: ThisNode, caller: TheCaller) -> ModelVersion:
    """Serve a promoted version although it answers fewer of this node's films."""
    return versions.approve(node, version_id, caller.actor)
