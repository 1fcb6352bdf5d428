"""What has been worked out from stored films, kept on disk so that each is decoded once."""

import zlib
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ml.files import write_part
from ml.imaging.decoding import Pixels, decode, holding_stored, is_quick_enough, network_input


@dataclass(frozen=True)
class FilmCache:
    """Entries are not synced to the disk, so one that fails its checksum is made again."""

    folder: Path
    may_skip: bool = False
    """Whether to go on if an entry cannot be written, as a reader must on a full disk."""

    def pixels(self, file: Path, digest: str, size: int) -> Pixels:
        """The network's input. Raises `RefusedImage` if the file is missing or damaged."""

        def make() -> bytes:
            with holding_stored(file, digest) as content:
                return network_input(decode(content, is_quick_enough(size)), size).tobytes()

        content = self.entry(str(size), file, digest, size * size, make)
        return np.frombuffer(content, np.uint8).reshape(size, size)

    def entry(
        self, kind: str, file: Path, digest: str, length: int | None, make: Callable[[], bytes]
    ) -> bytes:
        if (content := self.held(kind, digest, length)) is None:
            content, path = make(), self._path(kind, digest)
            with suppress(OSError) if self.may_skip else nullcontext():
                Path(write_part(path.parent, content + _checksum(content))).replace(path)
            if not file.exists():  # It was deleted meanwhile, and must leave no copy behind.
                path.unlink(missing_ok=True)
        return content

    def held(self, kind: str, digest: str, length: int | None) -> bytes | None:
        try:
            content = self._path(kind, digest).read_bytes()
        except FileNotFoundError:
            return None
        body = content[:-4]
        return body if length in (None, len(body)) and content[-4:] == _checksum(body) else None

    def forget(self, digest: str) -> None:
        for entry in self.folder.glob(f"*/{digest[:2]}/{digest}"):
            entry.unlink(missing_ok=True)

    def _path(self, kind: str, digest: str) -> Path:
        return self.folder / kind / digest[:2] / digest


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
