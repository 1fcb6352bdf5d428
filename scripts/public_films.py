"""The public sets behind the shipped files."""

import csv
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ml.labels import Finding
from ml.training import collection
from ml.training.examples import Box, Example


@dataclass(frozen=True)
class RsnaFilm:
    example: Example
    age: int
    """In years."""
    view: str
    """AP or PA."""


def kermany(folder: Path) -> list[Example]:
    """The training films, given their own folder or the one that holds `train` and `test`."""
    return collection.read(training_folder(folder))


def rsna(folder: Path) -> list[RsnaFilm]:
    """From `images/` and a `labels.csv`, which are in `folder` or else in its `train`.

    The columns are `file`, `patient`, `label`, `age`, `view` and `boxes`.
    """
    folder = training_folder(folder)
    films = []
    for row in rows_of(folder / "labels.csv"):
        file = folder / "images" / row["file"]
        boxes = _boxes(row["boxes"], file)
        example = collection.example_of(file, Finding(row["label"]), row["patient"], boxes)
        films.append(RsnaFilm(example, int(row["age"]), row["view"]))
    return films


def training_folder(folder: Path) -> Path:
    return folder / "train" if (folder / "train").is_dir() else folder


def rows_of(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def _boxes(cell: str, file: Path) -> tuple[Box, ...]:
    """From `x y width height` in the file's pixels, with semicolons between boxes."""
    if not cell:
        return ()
    with Image.open(file) as image:
        across, down = image.size
    boxes = (map(float, box.split()) for box in cell.split(";"))
    return tuple((x / across, y / down, (x + w) / across, (y + h) / down) for x, y, w, h in boxes)
