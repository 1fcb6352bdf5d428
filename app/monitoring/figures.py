"""Counts over predictions. A study counts once for each version, by its latest reading."""

from collections import defaultdict
from datetime import date, timedelta

from pydantic import BaseModel, Field, computed_field
from sqlalchemy import Date, case, func, select
from sqlalchemy.orm import Session

from app.studies.states import Verdict
from app.studies.tables import Image, Labelling, Prediction, Study
from ml.labels import Label
from ml.scope.tags import FRONTAL_VIEWS

BANDS = 10
MOST_DAYS = 31
"""A longer history is counted by the week."""


class Figures(BaseModel):
    studies: int = 0
    refused: int = Field(default=0, description="As out of scope.")
    flagged: int = Field(default=0, description="Answered with pneumonia.")
    scores: list[int] = Field(default=[0] * BANDS, description="By tenth of probability.")
    reviewed: int = Field(default=0, description="Scored, and labelled normal or pneumonia.")
    missed: int = Field(default=0, description="Answered normal, and labelled pneumonia.")
    false_alarms: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def agreement(self) -> float | None:
        return 1 - (self.missed + self.false_alarms) / self.reviewed if self.reviewed else None

    @property
    def refused_share(self) -> float | None:
        return self.refused / self.studies if self.studies else None

    @property
    def flagged_share(self) -> float | None:
        return self.flagged / sum(self.scores) if any(self.scores) else None

    def add(self, count: int, label: Label | None, band: int, verdict: Verdict | None) -> None:
        self.studies += count
        if label is None:
            self.refused += count
            return
        self.scores[band] += count
        self.flagged += count * (label == Label.PNEUMONIA)
        if truth := verdict and verdict.label:
            self.reviewed += count
            self.missed += count * (label != truth == Label.PNEUMONIA)
            self.false_alarms += count * (label != truth == Label.NORMAL)


class Monitoring(BaseModel):
    period_days: int
    by_period: dict[date, Figures] = Field(description="By each period's first day, in UTC.")
    by_version: dict[str, Figures] = Field(description="In the order of first use.")


def measure(session: Session) -> Monitoring:
    latest = select(func.max(Prediction.id)).group_by(Prediction.image_id, Prediction.model_version)
    # Of a study's images, the one that would give its result with that version.
    urgency = case(
        (Prediction.label == Label.PNEUMONIA, 2), (Prediction.label.is_(None), 1), else_=0
    )
    may_be_frontal = Image.frontal_chest | func.coalesce(Image.view.in_(FRONTAL_VIEWS), False)
    rank = func.row_number().over(
        partition_by=(Image.study_id, Prediction.model_version),
        order_by=(may_be_frontal.desc(), urgency.desc(), Prediction.probability.desc()),
    )
    # Imported labels are left out: the model has mostly been trained on those films.
    reviewed = Study.id.in_(select(Labelling.study_id).where(~Labelling.imported))
    edges = ((Prediction.probability < (band + 1) / BANDS, band) for band in range(BANDS - 1))
    readings = (
        select(
            func.date(Prediction.made_at, type_=Date).label("day"),
            Prediction.model_version,
            Prediction.label,
            case(*edges, else_=BANDS - 1).label("band"),
            case((reviewed, Study.verdict)).label("verdict"),
            Prediction.id,
            rank.label("rank"),
        )
        .select_from(Prediction)
        .join(Image)
        .join(Study)
        .where(Prediction.id.in_(latest))
        .subquery()
    )
    *kinds, order, place = readings.c
    rows = session.execute(
        select(func.count(), *kinds).where(place == 1).group_by(*kinds).order_by(func.min(order))
    ).all()

    days = [row.day for row in rows]
    period = 7 if days and (max(days) - min(days)).days >= MOST_DAYS else 1
    by_period, by_version = defaultdict[date, Figures](Figures), defaultdict[str, Figures](Figures)
    for count, day, version, *outcome in rows:
        by_period[day - timedelta(day.weekday() % period)].add(count, *outcome)
        by_version[version].add(count, *outcome)
    return Monitoring(
        period_days=period, by_period=dict(sorted(by_period.items())), by_version=by_version
    )
