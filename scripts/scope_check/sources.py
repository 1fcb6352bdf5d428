"""The public films, parted by patient into those to fit on and those held back."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ml import folders
from ml.imaging.decoding import decode
from ml.patients import Split, patient_from_file_name, split_of
from public_films import rows_of

HOSPITALS = ("kermany", "rsna", "hannover")


@dataclass(frozen=True)
class PublicFilm:
    path: Path
    held_back: bool
    age: float
    """Only RSNA gives each patient's. The others have one that is typical of their set."""
    label: str = ""
    view: str = ""

    def picture(self) -> Image.Image:
        return decode(self.path.read_bytes()).reduced


def read(data: Path) -> dict[str, list[PublicFilm]]:
    """By hospital. The `test` folders are never opened."""
    return {"kermany": _kermany(data), "rsna": _rsna(data), "hannover": _hannover(data)}


def nih_strangers(data: Path) -> list[PublicFilm]:
    """The NIH films, nearly all of adults, less those of the RSNA patients that are fitted on."""
    fitted = {row["patient"] for row in rows_of(data / "rsna-224/train/labels.csv")}
    return [
        PublicFilm(data / "nih-adult-224/images" / row["file"], True, 50)
        for row in rows_of(data / "nih-adult-224/labels.csv")
        if row["patient"] not in fitted or _is_held_back(row["patient"])
    ]


def _kermany(data: Path) -> list[PublicFilm]:
    return [
        PublicFilm(file, _is_held_back(patient_from_file_name(file.name)), 3, label)
        for file in sorted(folders.files_under(data / "kermany-224/train"))
        if (label := folders.label_of(file.relative_to(data)))
    ]


def _rsna(data: Path) -> list[PublicFilm]:
    folder = data / "rsna-224/train"
    return [
        PublicFilm(
            folder / "images" / row["file"],
            _is_held_back(row["patient"]),
            float(row["age"]),
            row["label"],
            row["view"],
        )
        for row in rows_of(folder / "labels.csv")
    ]


def _hannover(data: Path) -> list[PublicFilm]:
    """The usual split holds back only 11 of these films, so every fourth patient joins them."""
    rows = rows_of(data / "hannover-224/patients.csv")
    further = sorted({row["patient"] for row in rows})[::4]
    return [
        PublicFilm(
            data / "hannover-224/images" / row["file"],
            _is_held_back(row["patient"]) or row["patient"] in further,
            60,
            view=row["view"],
        )
        for row in rows
    ]


def _is_held_back(patient: str | None) -> bool:
    return split_of(patient) != Split.TRAINING
