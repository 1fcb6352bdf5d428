"""Deleting old studies that neither train nor validate, and how long the disk will last."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from app.connections import outbox
from app.connections.tables import Delivery, Instance, Report
from app.core.database import now, truncate_wal
from app.core.formats import counted, file_size
from app.core.lock import take_lock
from app.core.node import Node
from app.studies import archive
from app.studies.states import Verdict
from app.studies.tables import Image, Labelling, Study, whole

RECENT = timedelta(days=7)
_STUDIES_AT_ONCE = 20
_SAMPLED_FILES = 500
_IS_TRAINING_DATA = Study.images.any(
    Image.frontal_chest & Image.verdict.in_([each for each in Verdict if each.finding])
)
"""Also while it is set aside, or a disk that failed to mount would cost every label."""


def delete_expired(node: Node) -> int:
    """A few studies in each transaction, so that predictions go on. Returns how many went."""
    if (days := node.settings.retention_days) is None:
        return 0
    expired, deleted = _expired(now() - timedelta(days=days)), 0
    with node.transaction() as session:
        ids = session.scalars(select(Study.id).where(expired)).all()
    for first in range(0, len(ids), _STUDIES_AT_ONCE):
        with node.transaction() as session:
            take_lock(session)
            some = select(Study).where(Study.id.in_(ids[first : first + _STUDIES_AT_ONCE]), expired)
            for study in session.scalars(some.options(*whole())).all():
                archive.remove(session, node, study, f"It was kept for its {days} days.")
                deleted += 1
    if deleted:
        truncate_wal(node.engine)
    return deleted


def _expired(before: datetime) -> ColumnElement[bool]:
    undelivered = select(Image.study_id).join(Instance).join(Report).join(Delivery)
    return (
        (func.coalesce(Study.read_at, Study.added_at) < before)
        & ~Study.images.any(Image.added_at >= before)
        & ~Study.labels.any(Labelling.labelled_at >= before)
        & ~_IS_TRAINING_DATA
        & Study.id.not_in(undelivered.where(outbox.WAITS))
    )


@dataclass(frozen=True)
class Outlook:
    bytes_a_day: float
    days_until_full: float

    def __str__(self) -> str:
        left = counted(int(self.days_until_full), "day")
        lasts = "over ten years" if self.days_until_full > 3650 else f"about {left}"
        arriving = file_size(int(float(f"{self.bytes_a_day:.2g}")))
        return f"Films add about {arriving} a day. At that rate, the free space lasts {lasts}."


def outlook(node: Node) -> Outlook | None:
    """At the rate of the last week. Imports come once, and do not count. None if no film came."""
    scored = Image.predictions.any()
    with node.transaction() as session:
        if (first := session.scalar(select(func.min(Image.added_at)).where(scored))) is None:
            return None
        days = min(max(now() - first, timedelta(days=1)), RECENT) / timedelta(days=1)
        recent = scored & (Image.added_at > now() - RECENT)
        daily = _bytes_of(session, node, recent) / days
        lasting = _bytes_of(session, node, recent & Image.study.has(_IS_TRAINING_DATA)) / days
    if not daily:
        return None
    free, kept_days = shutil.disk_usage(node.home).free, node.settings.retention_days
    # The store grows at the full rate until the first films expire, and then by those that stay.
    growing = float("inf") if kept_days is None else max(kept_days - (now() - first).days, 0)
    if free <= daily * growing:
        return Outlook(daily, free / daily)
    return Outlook(daily, growing + (free - daily * growing) / (lasting or 1))


def _bytes_of(session: Session, node: Node, which: ColumnElement[bool]) -> float:
    """From a sample, as digests are in random order."""
    digests = sorted(session.scalars(select(Image.digest).where(which)))
    sizes = []
    for digest in digests[:_SAMPLED_FILES]:
        with suppress(OSError):
            sizes.append(node.images.path(digest).stat().st_size)
    return len(digests) * sum(sizes) / (len(sizes) or 1)
