"""A version as one file, for use outside the node."""

import io
import zipfile

from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.node import Node
from app.models import registry


def as_zip(session: Session, node: Node, version_id: str) -> bytes:
    """The weights mean nothing without the input size, calibration, threshold and scope."""
    version, file = registry.with_weights(session, node.weights, version_id), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("version.json", version.model_dump_json(indent=2))
        archive.writestr("weights.safetensors", node.weights.read(version.weights))
    audit.record(session, Topic.MODEL, "exported", version_id)
    return file.getvalue()
