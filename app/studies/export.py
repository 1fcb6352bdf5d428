"""Studies as CSV."""

from collections.abc import Iterable, Iterator
from itertools import chain

from app.core import csv_export
from app.studies.tables import Study

_OF_STUDY = ("id", "file_name", "patient_id", "patient_name", "taken_on", "result")
_OF_PREDICTION = ("probability", "threshold", "reason", "model_version", "made_at", "requested_by")
_OF_LABEL = ("label", "labelled_by", "labelled_at")
_OF_USE = ("split", "exclusion")
_OF_EXAMINATION = ("accession_number", "study_instance_uid", "issuer")
_OF_IMAGE = ("view", "machine")
_OF_GROUP = ("score", "age_band", "local_point_id")
_COLUMNS = _OF_STUDY, _OF_PREDICTION, _OF_LABEL, _OF_USE, _OF_EXAMINATION, _OF_IMAGE, _OF_GROUP


def as_csv(studies: Iterable[Study]) -> Iterator[str]:
    return csv_export.as_csv(chain(*_COLUMNS), map(_row, studies))


def _row(study: Study) -> list[object]:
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
    return [part and getattr(part, name) for part, names in parts for name in names]
