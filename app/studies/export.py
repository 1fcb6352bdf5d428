"""Studies as CSV. It reads plain rows, since loading whole studies takes several times as long."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sqlalchemy import Row, bindparam, func, null, select
from sqlalchemy.orm import aliased

from app.core import csv_export
from app.core.node import Node
from app.studies.image_rows import ImageRow
from app.studies.tables import UNREAD_PRIORITY, Image, Labelling, Prediction, Study, score_of
from app.studies.worklist import Worklist

_STUDIES_AT_ONCE = 5000

_SHOWN = (
    *(Study.id, Study.file_name, Study.patient_id, Study.patient_name, Study.taken_on),
    *(Study.result, Prediction.probability, Prediction.threshold, Prediction.reason),
    *(Prediction.model_version, Prediction.made_at, Prediction.requested_by),
    *(Labelling.label, Labelling.labelled_by, Labelling.labelled_at, Image.split),
    null().label("exclusion"),
    *(Study.accession_number, Study.study_instance_uid, Study.issuer, Image.view, Image.machine),
    null().label("score"),
    *(Prediction.age_band, Prediction.local_point_id),
)
_HEADINGS = [column.key for column in _SHOWN]
_EXCLUSION, _SCORE = _HEADINGS.index("exclusion"), _HEADINGS.index("score")
_OF_PREDICTION = [
    at for at, column in enumerate(_SHOWN) if getattr(column, "class_", None) is Prediction
]
_FOR_THE_RULES = (
    *(Study.patient, Study.from_test_folder, Study.validation_only, Study.two_patients),
    *(Study.disputed, Image.rendition, Image.confirmed_frontal_by, Image.frontal_chest),
    *(Image.verdict, Image.file_damaged, Image.last_round, Prediction.hidden),
    *(Image.unmatched, Image.is_copy, Prediction.label.label("answer")),
)

_predictions, _labels = aliased(Prediction), aliased(Labelling)
_LATEST_PREDICTION = select(func.max(_predictions.id)).where(_predictions.image_id == Image.id)
_LATEST_LABEL = select(func.max(_labels.id)).where(_labels.study_id == Study.id)
_IMAGES = (
    select(*_SHOWN, *_FOR_THE_RULES)
    .select_from(Study)
    .join(Image)
    .outerjoin(Prediction, Prediction.id == _LATEST_PREDICTION.correlate(Image).scalar_subquery())
    .outerjoin(Labelling, Labelling.id == _LATEST_LABEL.correlate(Study).scalar_subquery())
    .where(Study.id.in_(bindparam("ids", expanding=True)))
    .order_by(Image.added_at)
)
_NAMES = [str(column.key) for column in _IMAGES.selected_columns]

_Row = Row[*tuple[Any, ...]]


def as_csv(node: Node, worklist: Worklist) -> Iterator[str]:
    return csv_export.as_csv(_HEADINGS, _lines(node, worklist))


def _lines(node: Node, worklist: Worklist) -> Iterator[list[object]]:
    """The list as it is now, read a part at a time with no transaction left open."""
    with node.transaction() as session:
        ids = worklist.ids(session)
    with ThreadPoolExecutor(1) as ahead:  # The database finds a part while the last is written.
        coming = ahead.submit(_key_images, node, ids[:_STUDIES_AT_ONCE])
        for start in range(_STUDIES_AT_ONCE, len(ids) + _STUDIES_AT_ONCE, _STUDIES_AT_ONCE):
            rows = coming.result()
            coming = ahead.submit(_key_images, node, ids[start : start + _STUDIES_AT_ONCE])
            probabilities = np.array([row.probability for row in rows], float)
            scores = score_of(probabilities, np.array([row.threshold for row in rows], float))
            yield from map(_line, rows, scores.tolist())


def _key_images(node: Node, study_ids: Sequence[str]) -> list[_Row]:
    images = defaultdict[str, list[_Row]](list)
    with node.engine.connect() as connection:
        for row in connection.execute(_IMAGES, {"ids": study_ids}).all():
            images[row.id].append(row)
    return [_key_image(images[each]) for each in study_ids if each in images]


def _key_image(images: list[_Row]) -> _Row:
    """As `Study.key_image` chooses."""
    if len(images) > 1:
        images = [row for row in images if ImageRow(_NAMES, row).may_be_frontal] or images
        return max(images, key=lambda row: (bool(row.made_at), not row.is_copy, _priority(row)))
    return images[0]


def _priority(row: _Row) -> float:
    if row.made_at is None:
        return UNREAD_PRIORITY
    answer = {"label": row.answer, "probability": row.probability, "threshold": row.threshold}
    return Prediction(**answer, hidden=row.hidden, made_at=row.made_at).priority


def _line(row: _Row, score: float) -> list[object]:
    line = list(row[: len(_SHOWN)])
    if row.split is None:
        line[_EXCLUSION] = ImageRow(_NAMES, row).exclusion
    if row.hidden:
        for at in _OF_PREDICTION:
            line[at] = None
    elif row.probability is not None:
        line[_SCORE] = score
    return line
