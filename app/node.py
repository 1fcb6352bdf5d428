"""A node's database and files, as the API, the worker and every command open them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from filelock import FileLock
from sqlalchemy import URL, Engine, select
from sqlalchemy.orm import Session

from app import database
from app.bell import Bell
from app.blobs import BlobStore
from app.credentials import hashed, new_secret
from app.federation.tables import Site
from app.models import registry
from app.node_state import NodeState, node_state
from app.settings import Settings

FIRST_NAME = "Hub hospital"


class Node:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.home = self.settings.home
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.images = BlobStore(self.home / "images")
        self.weights = BlobStore(self.home / "weights")
        self.steps = BlobStore(self.home / "steps")
        """On the hub: each round's packed delta, under the name of the weights that it makes."""
        self.work = self.home / "work"
        self.cache = self.home / "cache"
        self.image_cache = self.cache / "images"
        self.statistics = self.cache / "statistics"
        self.work_is_due, self.round_has_moved = Bell(), Bell()
        self.job_is_new, self.version_is_promoted = Bell(), Bell()
        self.engine = open_database(self.settings)
        with self.starting_alone():
            with database.changing_schema(self.engine) as connection:
                database.migrate(connection)
            with self.transaction() as session:
                state = session.scalar(select(NodeState)) or _found(session)
                self.id = state.id
                if self.settings.shipped_model and state.promoted_version_id is None:
                    registry.serve_shipped(session, self.weights)

    def session(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def transaction(self, by: str = database.THE_NODE) -> Iterator[Session]:
        """Commits on leaving, unless by an exception."""
        with self.session() as session, session.begin():
            database.act_as(session, by)
            yield session

    def starting_alone(self) -> FileLock:
        """Held while creating tables, since the API and the worker often start together."""
        return FileLock(self.home / "start.lock")

    def is_serving(self) -> bool:
        with self.transaction() as session:
            return _is_fresh(node_state(session).reconciled_at)

    def has_worker(self) -> bool:
        with self.transaction() as session:
            return _is_fresh(node_state(session).worker_seen_at)

    def updates(self, round_number: int) -> BlobStore:
        return BlobStore(self.home / "updates" / str(round_number))


def open_database(settings: Settings) -> Engine:
    embedded = settings.home / "node.sqlite"
    if not settings.database_url and not embedded.exists():
        embedded.touch(mode=0o600)  # The operator's own folder may be open to others.
    return database.connect(settings.database_url or URL.create("sqlite", database=str(embedded)))


def _is_fresh(heartbeat: datetime | None) -> bool:
    return heartbeat is not None and database.now() - heartbeat < timedelta(seconds=20)


def _found(session: Session) -> NodeState:
    """A new node is its own hub and only site."""
    credential = new_secret("pfs_")
    state = NodeState(id=secrets.token_hex(6), site_name=FIRST_NAME, site_credential=credential)
    session.add_all([state, Site(name=FIRST_NAME, credential_hash=hashed(credential), own=True)])
    return state
