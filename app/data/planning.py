"""What each file of an import is, decided from names and tables before any image is opened."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePath, PurePosixPath
from typing import Any

from pydantic import BaseModel, Field

from app.core.fields import displayable
from app.data import label_table, spreadsheets
from app.data.file_matching import FileMatcher
from app.data.keyed_rows import KeyedRows, LocatedRow
from app.data.label_table import Row
from app.data.outcomes import Outcome, skipped
from app.data.spreadsheets import UnusableTable
from app.studies.identity import Stated
from app.studies.states import ImportStatus
from ml import folders
from ml.imaging import decoding
from ml.labels import Finding
from ml.patients import patient_key
from ml.refusals import RefusedImage

_PASSED_ON = ("accession_number", "study_instance_uid", "age_years", "view")


class PlannedImage(BaseModel):
    """An image to open and add."""

    path: str
    label: Finding | None = Field(description="Null if the file's tags must find its row.")
    patient: str | None = None
    accession_number: str | None = None
    study_instance_uid: str | None = None
    age_years: float | None = None
    view: str | None = None
    held_out: bool = Field(default=False, description="A test image, in a plan for validation.")

    @property
    def stated(self) -> Stated:
        return Stated(
            self.patient, is_test=self.held_out, **self.model_dump(include=set(_PASSED_ON))
        )

    def as_mention(self) -> LocatedRow:
        said = self.model_dump(exclude={"path"})
        return "the request", Row(0, self.path, **said)


@dataclass(frozen=True)
class Plan:
    steps: list[PlannedImage | Outcome]
    keyed: KeyedRows | None


def plan(
    paths: Sequence[PurePath], read: Callable[[PurePath], bytes], with_test: bool = False
) -> Plan:
    """`paths` start at the imported folder. Only the tables among them are `read`.

    Test images are left out, unless the plan is for validation and so `with_test`.
    """
    paths = [path for path in paths if not folders.is_litter(path)]
    images = [path for path in paths if not spreadsheets.is_table(path)]
    tables = [path for path in paths if spreadsheets.is_table(path)]
    matcher = FileMatcher(images if tables else [])
    steps: list[PlannedImage | Outcome] = []
    mentions, keyed = defaultdict[PurePath, list[LocatedRow]](list), list[LocatedRow]()
    for table in tables:
        try:
            rows = label_table.read(read(table))
        except (UnusableTable, RefusedImage) as fault:
            steps.append(skipped(table, displayable(str(fault), 300)))
            continue
        for row in rows:
            where = f"{table.name}, row {row.number}"
            mention = where, replace(row, held_out=row.held_out or _lists_test_images(table))
            matches = matcher.find(row.file, near=table.parent) if row.file else []
            if len(matches) == 1:
                mentions[matches[0]].append(mention)
            elif row.accession_number or row.study_instance_uid:
                keyed.append(mention)
            else:
                steps.append(skipped(where, _not_found(row, matches)))
    for image in images:
        steps.append(decide(image, mentions.get(image, []), bool(tables), bool(keyed), with_test))
    return Plan(steps, KeyedRows(keyed) if keyed else None)


@contextmanager
def settled(
    wanted: PlannedImage, content: bytes, keyed: KeyedRows | None, with_test: bool
) -> Iterator[PlannedImage | Outcome]:
    """The step again, with the keyed rows that the file's tags find.

    They count as used unless the block raises, so a refused lateral leaves its row to the frontal.
    """
    tags = decoding.read_metadata(content) if keyed else None
    rows = keyed.of_file(tags) if keyed and tags else []
    mentions = [wanted.as_mention(), *rows]
    yield decide(PurePosixPath(wanted.path), mentions, keyed is not None, with_test=with_test)
    if keyed and tags:
        keyed.mark_used(rows, tags)


def decide(
    path: PurePath,
    mentions: list[LocatedRow],
    has_table: bool = False,
    tags_may_tell: bool = False,
    with_test: bool = False,
) -> PlannedImage | Outcome:
    is_test = folders.is_held_out(path) or any(row.held_out for _, row in mentions)
    if is_test and not with_test:
        detail = "Test images are never trained on."
        return Outcome(path=str(path), status=ImportStatus.HELD_OUT, detail=detail)
    for where, row in mentions:
        if row.fault:
            return skipped(path, f"{where}: {row.fault}")

    labels = {row.label: where for where, row in mentions if row.label}
    if in_folder := folders.label_of(path):
        labels.setdefault(in_folder, "its folder")
    rows = [row for _, row in mentions]
    patients = {patient_key(row.patient): row.patient for row in rows if row.patient}
    if len(labels) > 1:
        detail = f"It is {' but '.join(f'{label} by {where}' for label, where in labels.items())}."
        return Outcome(path=str(path), status=ImportStatus.CONFLICT, detail=detail)
    if len(patients) > 1:
        return skipped(path, f"It has two patients: {' and '.join(w for w, _ in mentions[:5])}.")
    if not labels and not tags_may_tell:
        no_row = "No table gives its label, and its" if has_table else "Its"
        return skipped(
            path, f"{no_row} own folder is not named normal, pneumonia or other_finding."
        )
    return PlannedImage(
        path=str(path),
        held_out=is_test,
        label=next(iter(labels), None),
        patient=next(iter(patients.values()), None),
        **{name: _first_given(rows, name) for name in _PASSED_ON},
    )


def _first_given(rows: list[Row], name: str) -> Any:
    return next((getattr(row, name) for row in rows if getattr(row, name) is not None), None)


def _lists_test_images(table: PurePath) -> bool:
    return folders.is_held_out(table) or "test" in re.split(r"[\W_]", table.stem.casefold())


def _not_found(row: Row, matches: list[PurePath]) -> str:
    name = displayable(row.file, 100)
    if matches:
        return f"“{name}” could be {matches[0]} or {matches[1]}. Give its folder too."
    return f"There is no file “{name}”." if name else row.fault or "It names no file."
