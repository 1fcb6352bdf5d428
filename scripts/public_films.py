"""The public sets behind the shipped files."""

import csv
from pathlib import Path

from ml.labels import Label
from ml.training import collection
from ml.training.dataset import Example


def adults(folder: Path) -> list[Example]:
    """From `images/`, and a `labels.csv` with the columns `file`, `patient` and `label`."""
    rows = csv.DictReader((folder / "labels.csv").read_text(encoding="utf-8").splitlines())
    return [
        collection.example_of(folder / "images" / row["file"], Label(row["label"]), row["patient"])
        for row in rows
    ]
