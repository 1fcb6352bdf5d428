"""An admin's choice of version. It is given this hospital's operating points before it serves."""

from app.core.errors import Conflict
from app.core.node import Node
from app.models import pinning
from app.models.version import ModelVersion
from app.validation import refitting


def pin(node: Node, version_id: str, by: str) -> tuple[ModelVersion, list[str]]:
    """Also returns a sentence for each local operating point that could not be refitted."""
    with node.transaction() as session:
        version = pinning.servable(session, node, version_id)
    not_refitted = refitting.carry_over(node, version, by)
    with node.transaction(by) as session:
        return pinning.pin(session, node, version_id, not_refitted), not_refitted


def roll_back(node: Node, by: str) -> tuple[ModelVersion, list[str]]:
    """Pinned, or else the node would adopt the newer version again at once."""
    with node.transaction() as session:
        earlier = pinning.predecessor(session, node)
    if earlier is None:
        raise Conflict("no_earlier_version", "This node has served no earlier version.")
    return pin(node, earlier, by)
