"""A node's database and files, as the API, the worker and every command open them."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from filelock import FileLock
from sqlalchemy import URL, Engine
from sqlalchemy.orm import Session

from app.core import database
from app.core.blobs import BlobStore
from app.core.settings import Settings
from app.core.tables import NodeRecord, is_alive
from app.core.wakeup import Wakeup

T = TypeVar("T")

ERASURES, START_LOCK = "erasures.json", "start.lock"


class Node:
    """Get one from `app.operations.startup.open_node`, which also brings its data up to date."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = self.settings.home
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.images = BlobStore(self.home / "images")
        self.inbox = BlobStore(self.home / "inbox")
        """DICOM images that have been acknowledged, and not yet filed in a study."""
        self.weights = BlobStore(self.home / "weights")
        self.steps = BlobStore(self.home / "steps")
        """On the hub: each round's packed delta, under the name of the weights that it makes."""
        self.erasures = self.home / ERASURES
        self.work = self.home / "work"
        self.cache = self.home / "cache"
        self.image_cache = self.cache / "images"
        self.precisions = self.cache / "precisions"
        self.compiled = self.cache / "compiled"
        self.held_tables = self.cache / "tables"
        self.work_is_due, self.round_has_moved = Wakeup(), Wakeup()
        self.job_is_new, self.version_is_promoted = Wakeup(), Wakeup()
        self.image_has_arrived, self.delivery_is_due = Wakeup(), Wakeup()
        self.engine = open_database(self.settings)
        self.services: dict[object, Any] = {}
        self._making_service = threading.RLock()

    @functools.cached_property
    def id(self) -> str:
        with self.transaction() as session:
            return NodeRecord.of(session).id

    def service(self, make: Callable[["Node"], T]) -> T:
        """What `make` builds for this node, built once: a pool, say, or the loaded networks."""
        if make not in self.services:
            with self._making_service:
                if make not in self.services:
                    self.services[make] = make(self)
        service: T = self.services[make]
        return service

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
        return FileLock(self.home / START_LOCK)

    def is_serving(self) -> bool:
        with self.transaction() as session:
            return is_alive(NodeRecord.of(session).reconciled_at)

    def updates(self, round_number: int) -> BlobStore:
        return BlobStore(self.home / "updates" / str(round_number))


def open_database(settings: Settings) -> Engine:
    embedded = settings.home / "node.sqlite"
    if not settings.database_url and not embedded.exists():
        embedded.touch(mode=0o600)  # The operator's own folder may be open to others.
    return database.connect(settings.database_url or URL.create("sqlite", database=str(embedded)))
