"""How far a new node has come on its way to clinical use."""

from dataclasses import dataclass

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.accounts.roles import Role
from app.accounts.tables import User
from app.audit.tables import Entry, Topic
from app.connections.tables import Peer
from app.core.node import Node
from app.models.tables import StoredPoint
from app.studies.tables import Study


@dataclass(frozen=True)
class Step:
    text: str
    page: str | None
    is_done: bool


def steps(session: Session, node: Node) -> list[Step]:
    def has(rows: Select[object]) -> bool:
        return session.scalar(rows.limit(1)) is not None

    def happened(topic: Topic, action: str) -> bool:
        return has(select(Entry.number).filter_by(topic=topic, action=action))

    has_readers = has(select(User.id).filter_by(role=Role.RADIOLOGIST))
    return [
        Step("Drop a chest X-ray on this page", None, has(select(Study.id))),
        Step(
            "Set up sign-on, or add users",
            "/access",
            bool(node.settings.oidc_issuer) or has_readers,
        ),
        Step("Turn on shadow mode", "/validation", happened(Topic.MODEL, "turned shadow mode on")),
        Step("Connect the PACS", "/connections", has(select(Peer.id).filter_by(cursor=None))),
        Step("Validate on your own films", "/validation", has(select(StoredPoint.id))),
        Step("Back up, with pneumofed backup", None, happened(Topic.NODE, "finished a backup")),
        Step(
            "Go live: turn shadow mode off",
            "/validation",
            happened(Topic.MODEL, "turned shadow mode off"),
        ),
    ]
