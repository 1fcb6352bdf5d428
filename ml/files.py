"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_LARGE_BYTES = 2_000_000


@contextmanager
def written_atomically(path: Path) -> Iterator[BinaryIO]:
    """Only the owner may read the file."""
    with _part_in(path.parent) as (file, temporary):
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        os.replace(temporary, path)
    sync(path.parent)


def write_atomically(path: Path, content: bytes) -> None:
    with written_atomically(path) as file:
        file.write(content)


def write_part(folder: Path, content: bytes) -> str:
    """Under a temporary name, for a caller that syncs and renames it later."""
    with _part_in(folder) as (file, temporary):
        file.write(content)
    return temporary


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        sync(folder.parent)


def sync(path: str | Path) -> None:
    """A file's content, or the names in a folder. Until then, a power cut can undo a rename."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # A large film is seldom read again soon, and would push the database out of the cache.
        if sys.platform == "linux" and os.fstat(descriptor).st_size > _LARGE_BYTES:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


@contextmanager
def _part_in(folder: Path) -> Iterator[tuple[BinaryIO, str]]:
    """A new file and its temporary name. It is deleted if the block fails."""
    make_folder(folder)
    descriptor, temporary = tempfile.mkstemp(dir=folder, suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file, temporary
    except BaseException:
        os.unlink(temporary)
        raise
