"""Opening a node: founding a new one, or bringing an older release's data up to date."""

import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit.tables import ChainHead
from app.core import database
from app.core.credentials import hashed, new_secret
from app.core.node import Node
from app.core.settings import Settings
from app.core.tables import NodeLock, NodeRecord
from app.hub import runs
from app.hub.tables import HubState, Site
from app.jobs.tables import WorkerStatus
from app.models import registry
from app.models.tables import ServingState, StatedAges
from app.operations import readiness, schema  # noqa: F401 (A table's keys name other tables.)
from app.site.tables import Consent, Membership
from app.studies import backfill

FIRST_NAME = "Hub hospital"


def open_node(settings: Settings | None = None, to_serve: bool = False) -> Node:
    """Other commands leave the model alone, since they may lack the server's settings."""
    node = Node(settings or Settings())
    with node.starting_alone():
        with database.changing_schema(node.engine) as connection:
            database.migrate(connection)
        with node.transaction() as session:
            if is_new := session.scalar(select(NodeRecord.id)) is None:
                _create_first_rows(session)
            if node.settings.shipped_model and (is_new or to_serve):
                _take_shipped(session, node)
        if backfill.read_stored_tags(node):
            backfill.find_age_bands(node)
    return node


def _take_shipped(session: Session, node: Node) -> None:
    """A new node serves it at once. One that is still on an older one validates it first."""
    promoted, state = registry.promoted(session), ServingState.of(session)
    if promoted is None:
        version = registry.offer_shipped(session, node.weights)
        registry.serve(session, version, "It came with the package.")
    elif promoted.is_shipped and promoted.id != registry.shipped().id and not state.pinned:
        is_idle = readiness.is_alone(session) and not runs.open_round(session)
        if is_idle and promoted.id == state.served_version_id:
            registry.offer_shipped(session, node.weights)


def _create_first_rows(session: Session) -> None:
    """A new node is its own hub and only site."""
    credential = new_secret("pfs_")
    session.add(NodeRecord(id=secrets.token_hex(6)))
    session.add(Membership(site_name=FIRST_NAME, site_credential=credential))
    session.add(Site(name=FIRST_NAME, credential_hash=hashed(credential), own=True))
    for table in (NodeLock, ChainHead, ServingState, WorkerStatus, HubState, Consent, StatedAges):
        session.add(table())
    session.flush()
