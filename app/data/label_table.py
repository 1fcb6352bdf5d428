"""A table of labels: which column is which, and what each row says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from unicodedata import normalize

from app.core.fields import displayable
from app.data import spreadsheets
from app.data.spreadsheets import Rows, UnusableTable
from ml.labels import Finding
from ml.patients import age_in_years, is_placeholder, with_plain_spaces
from ml.scope.tags import FRONTAL_VIEWS

MAX_ROWS = 200_000
MAX_TITLE_ROWS = 20
HEADINGS = {
    "file": "path filepath imagepath file filename image imagename imagefile imageindex imageid",
    "label": "label labels class diagnosis finding findings findinglabels pneumonia",
    "patient": "patientid mrn patientnumber patientno patient",
    "accession": "accessionnumber accessionno accession accno",
    "uid": "studyinstanceuid studyuid",
    "split": "split",
    "age": "ageyears age patientage",
    "view": "view viewposition",
}
"""In order of preference, without case, spaces or punctuation."""

_WORDS = {
    **dict.fromkeys(["normal", "no finding", "no pneumonia"], Finding.NORMAL),
    **dict.fromkeys(["pneumonia", "bacterial pneumonia", "viral pneumonia"], Finding.PNEUMONIA),
    **dict.fromkeys(["other finding", "other findings"], Finding.OTHER_FINDING),
}
_ANSWERS = {
    **dict.fromkeys(["0", "0.0", "no", "n", "false", "negative"], Finding.NORMAL),
    **dict.fromkeys(["1", "1.0", "yes", "y", "true", "positive"], Finding.PNEUMONIA),
}
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+e\+\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    number: int
    file: str
    label: Finding | None = None
    patient: str | None = None
    held_out: bool = False
    fault: str | None = None
    """Why the row cannot be used."""
    accession_number: str | None = None
    study_instance_uid: str | None = None
    age_years: float | None = None
    view: str | None = None


def read(content: bytes) -> list[Row]:
    rows: list[Row] = []
    has_header = False
    for sheet in spreadsheets.sheets(content):
        for number, cells in enumerate(islice(sheet, MAX_TITLE_ROWS + 1), start=1):
            names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
            if columns := _columns(names):
                has_header = True
                rows += islice(_rows(sheet, number, names, columns), MAX_ROWS + 1 - len(rows))
                break
    if not has_header:
        raise UnusableTable(
            "The table needs a header row with the column label, and with file, accession number "
            "or study instance UID."
        )
    if len(rows) > MAX_ROWS:
        raise UnusableTable(f"The table has more than {MAX_ROWS:,} rows.")
    return rows


def _columns(names: list[str]) -> dict[str, int] | None:
    found = {
        role: [
            place for heading in headings.split() for place, n in enumerate(names) if n == heading
        ]
        for role, headings in HEADINGS.items()
    }
    if not (found["file"] or found["accession"] or found["uid"]) or not (
        found["label"] or found["patient"]
    ):
        return None
    for role, places in found.items():
        rivals = [names[place] for place in places]
        is_needed = role in ("file", "label", "patient", "split") or not found["file"]
        if is_needed and (len(set(rivals)) < len(rivals) or (role == "label" and len(rivals) > 1)):
            detail = f"The columns {' and '.join(rivals)} could each give the {role}. Rename one."
            raise UnusableTable(detail)
    return {role: places[0] for role, places in found.items() if places}


def _rows(sheet: Rows, header: int, names: list[str], columns: dict[str, int]) -> Iterator[Row]:
    asks_yes_or_no = "label" in columns and names[columns["label"]] == "pneumonia"
    for number, cells in enumerate(sheet, start=header + 1):
        values = {
            role: cells[place].strip() for role, place in columns.items() if place < len(cells)
        }
        if not any(values.values()):
            continue
        view = values.get("view", "").upper()
        row = Row(number, values.get("file", ""), view=view if view in FRONTAL_VIEWS else None)
        row = replace(row, age_years=age_in_years(values.get("age", "")))
        try:
            row = replace(row, **_study_keys(values))
            overflows = any(cell.strip() for cell in cells[len(names) :])
            if overflows or "\n" in "".join(values.values()):
                raise ValueError("Its cells do not line up with the header. Check its quotes.")
            label = _label(values.get("label", ""), asks_yes_or_no)
            patient = _identifier(values.get("patient", ""), "patient id")
        except ValueError as fault:
            yield replace(row, fault=displayable(str(fault), 300))
        else:
            held_out = re.search("test|hold.?out|held.?out", values.get("split", "").casefold())
            yield replace(row, label=label, patient=patient, held_out=bool(held_out))


def _study_keys(values: dict[str, str]) -> dict[str, Any]:
    try:
        return {
            "accession_number": _identifier(values.get("accession", ""), "accession number"),
            "study_instance_uid": _identifier(values.get("uid", ""), "study instance UID"),
        }
    except ValueError:
        if values.get("file"):  # The row finds its image without them.
            return {}
        raise


def _label(cell: str, asks_yes_or_no: bool) -> Finding | None:
    word = " ".join(normalize("NFKC", cell).casefold().replace("_", " ").rstrip(".").split())
    if not word or word in _WORDS:
        return _WORDS.get(word)
    if word not in _ANSWERS:
        raise ValueError(f"The label “{cell}” is neither normal nor pneumonia, nor other_finding.")
    if not asks_yes_or_no:
        # Some sets count pneumonia as the positive class, and others normal.
        raise ValueError(
            f"The label “{cell}” could mean either class. Write normal or pneumonia, "
            "or name the column pneumonia if it answers that question."
        )
    return _ANSWERS[word]


def _identifier(cell: str, what: str) -> str | None:
    cell = with_plain_spaces(cell)
    if _ROUNDED_NUMBER.fullmatch(cell):
        raise ValueError(f"Excel has rounded the {what} to {cell}. Format the column as text.")
    if len(cell) > 80 or not cell.isprintable():
        raise ValueError(f"The {what} must be plain text of up to 80 characters.")
    if is_placeholder(cell):
        return None
    return re.sub(r"^(\d+)\.0$", r"\1", cell)  # As pandas writes a column of numbers with gaps.
