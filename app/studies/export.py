"""Studies as CSV, in which nothing that a person typed can act as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from app.studies.tables import Study

_OF_STUDY = ("id", "file_name", "patient_id", "patient_name", "taken_on", "result")
_OF_PREDICTION = ("probability", "threshold", "reason", "model_version", "made_at", "requested_by")
_OF_LABEL = ("label", "labelled_by", "labelled_at")
_OF_USE = ("split", "exclusion")
_OF_EXAMINATION = ("accession_number", "study_instance_uid", "issuer")
_OF_IMAGE = ("view", "machine")
_OF_GROUP = ("score", "age_band", "local_point_id")
_COLUMNS = _OF_STUDY, _OF_PREDICTION, _OF_LABEL, _OF_USE, _OF_EXAMINATION, _OF_IMAGE, _OF_GROUP
# Also after a semicolon, where Excel starts a new cell in much of the world.
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")
_ROWS_AT_ONCE = 200


def as_csv(studies: Iterable[Study]) -> Iterator[str]:
    yield "\N{BYTE ORDER MARK}"  # Without it, Excel does not take the file for UTF-8.
    rows = chain([list(chain(*_COLUMNS))], map(_row, studies))
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        text = io.StringIO()
        csv.writer(text).writerows(some)
        yield text.getvalue()


def _row(study: Study) -> list[str]:
    image = study.key_image
    sources = (
        study,
        image.prediction,
        next(iter(study.labels), None),
        image,
        study,
        image,
        image.prediction,
    )
    parts = zip(sources, _COLUMNS, strict=True)
    return [_cell(part and getattr(part, name)) for part, names in parts for name in names]


def _cell(value: object) -> str:
    return "" if value is None else _FORMULA_START.sub(r"\1'", str(value))
