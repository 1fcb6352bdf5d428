"""What a backup holds, and how its files are checked on the way in and out."""

import re
import zipfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from app.core.blobs import digest_of
from app.core.node import Node
from app.models import registry
from app.studies import integrity

MANIFEST = "backup.json"
FILE = re.compile(
    r"(?:images|inbox|weights)/[0-9a-f]{2}/([0-9a-f]{64})"
    r"|tls/(?:(?:dicom-)?(?:certificate|key)|server-\d{4})\.pem"
)


class Manifest(BaseModel):
    format: Literal[1]
    revision: str
    """Of the database's schema."""
    made_at: datetime


def content_or_none(read: Callable[[], bytes]) -> bytes | None:
    try:
        return read()
    except (OSError, zipfile.BadZipFile):
        return None


def is_whole(name: str, content: bytes | None) -> bool:
    known = FILE.fullmatch(name)
    return bool(content and known and known[1] in (None, digest_of(content)))


def note_faults(node: Node, damaged: list[Path]) -> list[str]:
    films = [path.name for path in damaged if node.images.folder in path.parents]
    integrity.record(node, [digest for digest in films if not node.images.is_whole(digest)])
    with node.transaction() as session:
        complaint = integrity.complaint(session)
    others = (f"{path} is damaged, and was left out." for path in damaged if path.name not in films)
    return list(filter(None, [complaint, *others]))


def served_weights_fault(node: Node) -> str | None:
    with node.transaction() as session:
        version = registry.served(session)
    if version is None or node.weights.is_whole(version.weights):
        return None
    return f"The weights of the served version {version.id} are missing or damaged."
