"""Where an import's files come from: a folder or a zip, read one file at a time."""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import BinaryIO

from app.core.errors import InvalidInput, TooLarge
from app.data import spreadsheets
from ml import folders, refusals
from ml.imaging import decoding
from ml.imaging.film import FILE_TOO_LARGE, MAX_FILE_BYTES
from ml.refusals import Unreadable

ZIP_SUFFIX = ".zip"
MAX_FILES = 200_000
MAX_ZIP_BYTES = 20_000_000_000
MAX_UNPACKED_BYTES = 100_000_000_000
_MAX_READ_BYTES = MAX_FILE_BYTES + 1
"""Enough for any image, and for an index with 500 bytes for each of `MAX_FILES`."""
TOO_MANY_FILES = f"An import takes up to {MAX_FILES:,} files. Divide this one."


@dataclass(frozen=True)
class Source:
    paths: list[PurePath]
    """From the imported folder's own name down."""
    read: Callable[[PurePath], bytes]
    """Raises a `RefusedImage` for a file that it cannot give."""

    @property
    def size(self) -> int:
        return sum(not folders.is_litter(path) for path in self.paths)


def on_disk(path: Path, table: Path | None = None) -> Source:
    """A folder, a zip, one image, or a table that stands for the images in its folder."""
    if path.is_file() and spreadsheets.is_table(path):
        path, table = path.absolute().parent, path
    if path.is_file() and (path.suffix.lower() == ZIP_SUFFIX or zipfile.is_zipfile(path)):
        source = in_zip(path.open("rb"), path.name)
    else:
        source = _of_files(
            {folders.name_within(path, file): file for file in folders.files_under(path)}
        )
    return _with_only_table(source, table) if table else source


def _of_files(files: dict[PurePath, Path]) -> Source:
    if len(files) > MAX_FILES:
        raise TooLarge(TOO_MANY_FILES)
    return Source(list(files), lambda name: decoding.read_file(files[name]))


def _with_only_table(source: Source, table: Path) -> Source:
    images = [path for path in source.paths if not spreadsheets.is_table(path)]
    top = images[0].parts[:1] if images else ()
    name = PurePath(*top, table.name if spreadsheets.is_table(table) else f"{table.name}.csv")
    return Source(
        [name, *images],
        lambda path: decoding.read_file(table) if path == name else source.read(path),
    )


class _BoundedReads:
    """zipfile reads the whole index at once, however large the zip says that it is."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_READ_BYTES:
            raise TooLarge(TOO_MANY_FILES)
        return self._file.read(size)


def in_zip(file: BinaryIO, name: str) -> Source:
    """Nothing is unpacked to disk, so an entry's path is only ever a name."""
    try:
        archive = zipfile.ZipFile(_BoundedReads(file))
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        raise InvalidInput("unreadable", "The file is not a zip, or is cut short.") from None
    top = PurePosixPath(name).stem
    entries: dict[PurePath, zipfile.ZipInfo] = {
        PurePosixPath(top, entry.filename.replace("\\", "/").lstrip("/")): entry
        for entry in archive.infolist()
        if not entry.filename.endswith(("/", "\\"))
    }
    if len(entries) > MAX_FILES:
        raise TooLarge(TOO_MANY_FILES)
    if sum(entry.file_size for entry in entries.values()) > MAX_UNPACKED_BYTES:
        raise TooLarge(f"The zip unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB.")
    return Source(list(entries), lambda path: _read_entry(archive, entries[path]))


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.file_size > MAX_FILE_BYTES:
        raise refusals.TooLarge(FILE_TOO_LARGE)
    if entry.flag_bits & 1:
        raise Unreadable("It needs a password. Unpack the zip, and import the folder.")
    # zipfile unpacks the other methods without a bound, whatever size the entry states.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unreadable(
            "It is packed by an unusual method. Unpack the zip, and import the folder."
        )
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError):
        raise Unreadable("Its copy in the zip is damaged.") from None
