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
from app.data.tables import StatedAges
from app.hub.tables import HubState, Site
from app.jobs.tables import WorkerStatus
from app.models import registry
from app.models.tables import ServingState
from app.site.tables import Consent, Membership
from app.studies import backfill

FIRST_NAME = "Hub hospital"


def open_node(settings: Settings | None = None) -> Node:
    node = Node(settings or Settings())
    with node.starting_alone():
        with database.changing_schema(node.engine) as connection:
            database.migrate(connection)
        with node.transaction() as session:
            if session.scalar(select(NodeRecord.id)) is None:
                _found(session)
            if node.settings.shipped_model and registry.promoted(session) is None:
                registry.serve_shipped(session, node.weights)
        backfill.read_stored_tags(node)
    return node


def _found(session: Session) -> None:
    """A new node is its own hub and only site."""
    credential = new_secret("pfs_")
    session.add(NodeRecord(id=secrets.token_hex(6)))
    session.add(Membership(site_name=FIRST_NAME, site_credential=credential))
    session.add(Site(name=FIRST_NAME, credential_hash=hashed(credential), own=True))
    for table in (NodeLock, ChainHead, ServingState, WorkerStatus, HubState, Consent, StatedAges):
        session.add(table())
    session.flush()
