"""Giving back the memory that a burst of films, or a round, has left in an API process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy.exc import SQLAlchemyError

from app.core import memory
from app.core.node import Node
from app.models import networks, registry

SECONDS = 5


@contextmanager
def tidying(node: Node) -> Iterator[None]:
    """In every API process, whether or not it leads."""
    stopping = threading.Event()

    def keep_tidying() -> None:
        while not stopping.wait(SECONDS):
            with suppress(SQLAlchemyError):
                with node.transaction() as session:
                    served = registry.served(session)
                networks.release_unused(node, served)
            memory.give_back()

    threading.Thread(target=keep_tidying, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
