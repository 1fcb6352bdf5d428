"""The daily counts, summed by period, by version and by X-ray machine."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, timedelta
from typing import TypeVar

from app.core.database import now
from app.core.formats import machine
from app.core.node import Node
from app.monitoring import days
from app.monitoring.figures import Drift, Figures, Monitoring

K = TypeVar("K")

MOST_DAYS = 31
"""A longer history is counted by the week."""
RECENT = timedelta(days=14)

_Terms = list[list[int]]


def measure(node: Node) -> Monitoring:
    by_day, since = days.counts(node), now().date() - RECENT
    period = 7 if by_day and (max(by_day) - min(by_day)).days >= MOST_DAYS else 1
    by_period, by_version = defaultdict[date, _Terms](list), defaultdict[str, _Terms](list)
    recent, earlier = defaultdict[str, _Terms](list), defaultdict[str, _Terms](list)
    by_machine = defaultdict[str, defaultdict[date, _Terms]](lambda: defaultdict(list))
    for day, counts in by_day.items():
        start = day - timedelta(day.weekday() % period)
        for version, tag, numbers in counts:
            name = machine(tag)
            by_period[start].append(numbers)
            by_version[version].append(numbers)
            by_machine[name][start].append(numbers)
            (recent if day > since else earlier)[name].append(numbers)
    return Monitoring(
        period_days=period,
        by_period=_totals(by_period),
        by_version=_totals(by_version),
        by_machine={
            name: Drift(
                recent=Figures.total(recent[name]),
                earlier=Figures.total(earlier[name]),
                by_period=_totals(periods),
            )
            for name, periods in by_machine.items()
        },
    )


def _totals(terms: Mapping[K, _Terms]) -> dict[K, Figures]:
    return {key: Figures.total(each) for key, each in terms.items()}
