"""Going through very many images as plain rows, which load several times faster than `Image`s."""

from collections.abc import Iterable
from typing import Any

from app.studies.tables import Image


class ImageRow:
    """Applies `Image`'s own rules to a row that has the columns they read, its study's included."""

    is_for_reading: Any = Image.is_for_reading
    may_be_frontal: Any = Image.may_be_frontal
    exclusion: Any = Image.exclusion
    known: Any = Image.known

    def __init__(self, names: Iterable[str], values: Iterable[object]) -> None:
        vars(self).update(zip(names, values, strict=True))

    @property
    def study(self) -> "ImageRow":
        return self
