from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from app.core.node import Node


def existing_node() -> "Node":
    """For commands that would seem to succeed on the empty node that a wrong home gives them."""
    from app.core.errors import NotFound
    from app.core.settings import Settings
    from app.operations.startup import open_node

    settings = Settings()
    if not any((settings.home / name).exists() for name in ("node.sqlite", "weights", "node-id")):
        raise NotFound(f"There is no node in {settings.home}. Check PNEUMOFED_HOME.")
    return open_node(settings)
