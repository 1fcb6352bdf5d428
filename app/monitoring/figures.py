"""What monitoring says of a set of predictions."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Self

from pydantic import BaseModel, Field, computed_field

from app.studies.states import Verdict
from ml.labels import Label

BANDS = 10
DRIFT_SHARE = 0.1
DRIFT_STANDARD_ERRORS = 3


class Figures(BaseModel):
    studies: int = 0
    refused: int = Field(default=0, description="As out of scope.")
    flagged: int = Field(default=0, description="Answered with pneumonia.")
    scores: list[int] = Field(
        default_factory=lambda: [0] * BANDS, description="By tenth of probability."
    )
    reviewed: int = Field(default=0, description="Scored, and given a label other than unsure.")
    missed: int = Field(default=0, description="Answered normal, and labelled pneumonia.")
    false_alarms: int = 0
    blind: int = Field(default=0, description="Labelled while shadow mode hid the result.")
    blind_agreed: int = 0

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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def blind_agreement(self) -> float | None:
        return self.blind_agreed / self.blind if self.blind else None

    @property
    def numbers(self) -> list[int]:
        """As they are stored. After changing the fields, empty `counted_days` in a migration."""
        return [*self.scores, *(getattr(self, name) for name in _COUNTS)]

    @classmethod
    def total(cls, numbers: Sequence[list[int]]) -> Self:
        if not numbers:
            return cls()
        sums = list(map(sum, zip(*numbers, strict=True)))
        return cls(scores=sums[:BANDS], **dict(zip(_COUNTS, sums[BANDS:], strict=True)))

    def add(
        self,
        count: int,
        label: Label | None,
        band: int,
        verdict: Verdict | None,
        blind: Verdict | None,
        hidden: bool,
    ) -> None:
        self.studies += count
        if hidden:  # Or an admin could read each new result off the totals.
            return
        if label is None:
            self.refused += count
            return
        self.scores[band] += count
        self.flagged += count * label.target
        if truth := verdict and verdict.finding:
            self.reviewed += count
            self.missed += count * (label.target < truth.target)
            self.false_alarms += count * (label.target > truth.target)
        if truth := blind and blind.finding:
            self.blind += count
            self.blind_agreed += count * (label.target == truth.target)


_COUNTS = tuple(name for name in Figures.model_fields if name != "scores")


class Drift(BaseModel):
    """One X-ray machine's last weeks against its earlier ones."""

    recent: Figures = Field(default_factory=Figures)
    earlier: Figures = Field(default_factory=Figures)
    by_period: dict[date, Figures] = {}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def drifted(self) -> list[str]:
        """The shares that have moved both far and beyond chance."""
        new, old = self.recent, self.earlier
        shares = {
            "flagged": _has_moved(new.flagged, sum(new.scores), old.flagged, sum(old.scores)),
            "refused": _has_moved(new.refused, new.studies, old.refused, old.studies),
        }
        return [name for name, has_moved in shares.items() if has_moved]


def _has_moved(count: int, total: int, count_before: int, total_before: int) -> bool:
    if not total or not total_before:
        return False
    pooled = (count + count_before) / (total + total_before)
    chance = DRIFT_STANDARD_ERRORS * math.sqrt(
        pooled * (1 - pooled) * (1 / total + 1 / total_before)
    )
    return abs(count / total - count_before / total_before) > max(DRIFT_SHARE, chance)


class Monitoring(BaseModel):
    period_days: int
    by_period: dict[date, Figures] = Field(description="By each period's first day, in UTC.")
    by_version: dict[str, Figures] = Field(description="In the order of first use.")
    by_machine: dict[str, Drift] = Field(description="`recent` is the last 14 days.")
