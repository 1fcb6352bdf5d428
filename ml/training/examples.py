"""A labelled film, as training and validation name it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ml.labels import Finding

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the film's width and height."""


@dataclass(frozen=True)
class Example:
    path: Path
    digest: str
    """The hash of the file's content, which names it in the cache."""
    label: Finding
    patient: str | None = None
    boxes: tuple[Box, ...] = ()
    """Where a radiologist saw the pneumonia, if one has marked it."""

    @property
    def person(self) -> str:
        """An image with no known patient counts as one of its own."""
        return self.patient or self.digest


def in_order(examples: Iterable[Example]) -> list[Example]:
    """By content, so that a seeded run does not depend on the order of import."""
    return sorted(examples, key=lambda example: example.digest)


def fingerprint(examples: Iterable[Example], size: int) -> str:
    examples = in_order(examples)
    content = [size, *((each.digest, each.label.value) for each in examples)]
    content += [(each.digest, each.boxes) for each in examples if each.boxes]
    return hashlib.sha256(repr(content).encode()).hexdigest()
