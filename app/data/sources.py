"""Where an import's files come from: folders, zips and tables, read one file at a time."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import BinaryIO

from app.core.errors import InvalidInput, TooLarge
from app.data import spreadsheets, zips
from app.data.outcomes import Outcome, skipped
from app.data.zips import Files
from ml import folders
from ml.imaging import decoding


@dataclass(frozen=True)
class Source:
    files: Files
    """By their paths from the imported folder's own name down."""
    faults: list[Outcome] = field(default_factory=list)
    """The zips that could not be opened."""
    chosen_table: PurePath | None = None
    """If the admin named one, it alone gives labels and patients."""

    def __post_init__(self) -> None:
        if len(self.files) > zips.MAX_FILES:
            raise TooLarge(zips.TOO_MANY_FILES)

    @cached_property  # Progress asks for the size after every file.
    def paths(self) -> list[PurePath]:
        return [path for path in self.files if not folders.is_litter(path)]

    @property
    def size(self) -> int:
        return len(self.paths) + len(self.faults)

    def read(self, path: PurePath) -> bytes:
        return self.files[path]()


def on_disk(paths: Path | Sequence[Path], table: Path | None = None) -> Source:
    """Folders, zips, images and tables. A table by itself stands for the images in its folder."""
    paths = [paths] if isinstance(paths, Path) else list(paths)
    if len(paths) == 1 and paths[0].is_file() and spreadsheets.is_table(paths[0]):
        paths, table = [paths[0].absolute().parent], table or paths[0]
    found = _named(paths)
    # Zips that lie among loose images are mostly copies of those.
    has_images = any(name.suffix.lower() in ("", *folders.IMAGE_SUFFIXES) for name in found)
    archives = {
        name: file.open("rb")
        for name, file in found.items()
        if zips.is_zip(name) and (file in paths or not has_images)
    }
    loose = {n: partial(decoding.read_file, file) for n, file in found.items() if n not in archives}
    source = with_zips({**loose}, archives)
    if table is None:
        return source
    name = table.name if spreadsheets.is_table(table) else f"{table.name}.csv"
    top = folders.name_within(paths[0], paths[0] / name) if paths[0].is_dir() else PurePath(name)
    return Source({**source.files, top: partial(decoding.read_file, table)}, source.faults, top)


def _named(paths: list[Path]) -> dict[PurePath, Path]:
    found: dict[PurePath, Path] = {}
    for path in paths:
        for file in folders.files_under(path):
            name = folders.name_within(path, file)
            if file == path and (spreadsheets.is_table(path) or zips.is_zip(path)):
                name = PurePath(path.name)
            elif file == path and zipfile.is_zipfile(path):
                name = PurePath(path.name + zips.SUFFIX)
            if found.setdefault(name, file) != file and len(paths) > 1:
                detail = f"{found[name]} and {file} have one name. Import them one at a time."
                raise InvalidInput("invalid_request", detail)
    return found


def with_zips(loose: Files, archives: Mapping[PurePath, BinaryIO]) -> Source:
    """A zip that cannot be opened spoils only itself, and raises only if it is all there is."""
    files, faults = dict(loose), []
    for name, archive in archives.items():
        try:
            files |= zips.files_in(archive, name)
        except InvalidInput as fault:
            if len(archives) == 1 and not loose:
                raise
            faults.append(skipped(name, fault.detail))
    return Source(files, faults)
