"""Matching the file names in a table to the files that are there."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

from ml.folders import sent_path
from ml.patients import patient_key

_IMAGE_SUFFIXES = (".bmp", ".dcm", ".dicom", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


class FileMatcher:
    """Files by name as tables give them: in any case, with or without folders and extension."""

    def __init__(self, paths: Iterable[PurePath]) -> None:
        self._by_stem = defaultdict[str, list[PurePath]](list)
        self._folders: set[PurePath] = set()
        for path in paths:
            self._folders.update(path.parents)
            self._by_stem[_stem(path)].append(path)

    def find(self, name: str, near: PurePath) -> list[PurePath]:
        wanted = sent_path(name)
        candidates = self._by_stem.get(_stem(wanted), [])
        # Where a row names folders, they must agree as far up as both paths go.
        above = [_folded(part) for part in reversed(wanted.parent.parts)]
        matches = [path for path in candidates if _agrees(above, path, near)]
        # A bare name in a table that has images of its own never means another folder's.
        below = [path for path in matches if near in path.parents]
        matches = below if below or (near in self._folders and not above) else matches
        return [path for path in matches if _folded(path.name) == _folded(wanted.name)] or matches


def _agrees(above: list[str], path: PurePath, near: PurePath) -> bool:
    # Folders above the table's own may have been renamed since it was written.
    own = path.parent.relative_to(near) if near in path.parents else path.parent
    return all(a == _folded(b) for a, b in zip(above, reversed(own.parts), strict=False))


def _stem(path: PurePath) -> str:
    """Spelt as a patient's id is, since Excel turns 0061 into 61 here too."""
    return patient_key(path.stem if path.suffix.lower() in _IMAGE_SUFFIXES else path.name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
