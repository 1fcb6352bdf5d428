"""An admin's choice of version. It is given this hospital's operating points before it serves."""

from app.core.errors import Conflict
from app.core.node import Node
from app.models import pinning
from app.models.tables import StoredVersion
from app.models.version import LocalValidation, ModelVersion
from app.site import adoption
from app.validation import refitting


def pin(node: Node, version_id: str, by: str) -> tuple[ModelVersion, list[str]]:
    """Also returns a sentence for each local operating point that could not be refitted."""
    with node.transaction() as session:
        version = pinning.servable(session, node, version_id)
    not_refitted = refitting.carry_over(node, version, by)
    with node.transaction(by) as session:
        pinning.pin(session, node, version_id, not_refitted)
        if not_refitted:
            _note_on_models_page(session.get_one(StoredVersion, version_id), not_refitted)
    return version, not_refitted


def _note_on_models_page(stored: StoredVersion, notes: list[str]) -> None:
    said = stored.local_validation or LocalValidation(passed=True, outcome="An admin pinned it.")
    outcome = " ".join([said.outcome, *(each for each in notes if each not in said.outcome)])
    stored.local_validation_json = said.model_dump(mode="json") | {"outcome": outcome}


def roll_back(node: Node, by: str) -> tuple[ModelVersion, list[str]]:
    """Pinned, or else the node would adopt the newer version again at once."""
    with node.transaction() as session:
        earlier = pinning.predecessor(session, node)
    if earlier is None:
        raise Conflict("no_earlier_version", "This node has served no earlier version.")
    return pin(node, earlier, by)


def approve(node: Node, version_id: str, by: str) -> ModelVersion:
    """The operating points may have changed while the version waited."""
    with node.transaction() as session:
        version = adoption.awaiting_approval(session, node, version_id).version
    not_refitted = refitting.carry_over(node, version, by)
    with node.transaction(by) as session:
        return adoption.approve(session, node, version_id, not_refitted)
