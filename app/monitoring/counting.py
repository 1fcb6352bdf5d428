"""Counting one day's predictions. A study counts once for each version, by its latest reading."""

from collections import defaultdict
from datetime import UTC, date, datetime, time
from typing import Any

from sqlalchemy import Select, bindparam, case, func, select
from sqlalchemy.orm import Session

from app.core.database import UtcDateTime
from app.monitoring.figures import BANDS, Figures
from app.studies.tables import Image, Labelling, Prediction, Study
from ml.labels import Label
from ml.scope.tags import FRONTAL_VIEWS, Rendition

Counts = tuple[str, str | None, list[int]]
"""A version, an X-ray machine, and `Figures.numbers` for the two."""


def _outcomes() -> Select[*tuple[Any, ...]]:
    first, last = (bindparam(end, type_=UtcDateTime) for end in ("first", "last"))
    studies = select(Image.study_id).join(Prediction).where(Prediction.made_at.between(first, last))
    latest = (
        select(
            func.max(Prediction.id).label("id"), func.max(Prediction.blind_verdict).label("blind")
        )
        .where(Prediction.image_id.in_(select(Image.id).where(Image.study_id.in_(studies))))
        .group_by(Prediction.image_id, Prediction.model_version)
        .subquery()
    )
    # Of a study's images, the one that would give its result with that version.
    urgency = case(
        (Prediction.label == Label.PNEUMONIA, 2), (Prediction.label.is_(None), 1), else_=0
    )
    is_for_reading = func.coalesce(Image.rendition, Rendition.FILM) == Rendition.FILM
    tagged_frontal = func.coalesce(Image.view.in_(FRONTAL_VIEWS), False) & is_for_reading
    may_be_frontal = Image.frontal_chest | tagged_frontal
    rank = func.row_number().over(
        partition_by=(Image.study_id, Prediction.model_version),
        order_by=(
            may_be_frontal.desc(),
            Image.is_copy,
            urgency.desc(),
            Prediction.probability.desc(),
            Prediction.id,  # A tie must fall alike whichever day is being counted.
        ),
    )
    # Imported labels are left out: the model has mostly been trained on those films.
    reviewed = Study.labels.any(~Labelling.imported)
    edges = ((Prediction.probability < (band + 1) / BANDS, band) for band in range(BANDS - 1))
    readings = (
        select(
            Prediction.model_version,
            Image.machine,
            Prediction.label,
            case(*edges, else_=BANDS - 1).label("band"),
            case((reviewed, Study.verdict)).label("verdict"),
            latest.c.blind,
            Prediction.hidden,
            Prediction.id,
            Prediction.made_at,
            rank.label("rank"),
        )
        .select_from(Prediction)
        .join(Image)
        .join(Study)
        .join(latest, latest.c.id == Prediction.id)
        .subquery()
    )
    *kinds, order, made_at, place = readings.c
    counted = select(func.count(), *kinds).where(place == 1, made_at.between(first, last))
    return counted.group_by(*kinds).order_by(func.min(order))


_OUTCOMES = _outcomes()


def count(session: Session, day: date) -> list[Counts]:
    """In the order of first use. The day is in UTC."""
    first, last = (datetime.combine(day, moment, UTC) for moment in (time.min, time.max))
    figures = defaultdict[tuple[str, str | None], Figures](Figures)
    for studies, version, machine, *outcome in session.execute(
        _OUTCOMES, {"first": first, "last": last}
    ):
        figures[version, machine].add(studies, *outcome)
    return [(version, machine, each.numbers) for (version, machine), each in figures.items()]
