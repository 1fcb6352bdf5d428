"""Files that never change, named by the hash of their content."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from ml.files import write_atomically


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class BlobStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, digest: str) -> bool:
        return self.path(digest).exists()

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest

    def files(self) -> Iterator[Path]:
        return self.folder.glob("??/" + "?" * 64)

    def read(self, digest: str) -> bytes:
        return self.path(digest).read_bytes()

    def set_aside(self, content: bytes) -> Path:
        """Write it now, so that `add` need only rename it. The caller deletes what is left."""
        digest = digest_of(content)
        if digest not in self:
            write_atomically(self._aside(digest), content)
        return self._aside(digest)

    def _aside(self, digest: str) -> Path:
        return self.folder / "incoming" / f"{digest}.part"

    def add(self, content: bytes) -> str:
        digest = digest_of(content)
        if digest in self:
            os.utime(self.path(digest))  # Pruning spares the newest.
            return digest
        self.path(digest).parent.mkdir(parents=True, exist_ok=True)
        try:
            self._aside(digest).replace(self.path(digest))
        except FileNotFoundError:
            write_atomically(self.path(digest), content)
        return digest
