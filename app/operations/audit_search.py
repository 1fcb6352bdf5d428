"""Finding entries of the audit log, and exporting them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Entry, Topic
from app.connections.tables import Instance
from app.core import csv_export
from app.core.fields import HexId, MomentOrDay, Words, start_of
from app.core.node import Node
from app.studies.tables import Image, Study
from ml.patients import patient_key

COLUMNS = ("number", "at", "actor", "topic", "action", "subject", "detail", "hash")
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Whom:
    """The part of a search that names a patient, and so may not be in a URL."""

    patient: str | None = None
    study: str | None = None
    """Its id, accession number or UID."""


class Search(BaseModel):
    topic: Topic | None = None
    actor: Words | None = Field(default=None, description="Exactly, as in `user night-shift`.")
    subject: Words | None = Field(default=None, description="Exactly, such as a version's id.")
    user: Words | None = Field(default=None, description="Part of the actor, in any letter case.")
    study: HexId | None = Field(default=None, description="Its id.")
    since: MomentOrDay | None = Field(default=None, description="A time, or a day in UTC.")
    until: MomentOrDay | None = Field(default=None, description="Likewise. A day is included.")


def newest(
    session: Session, search: Search, whom: Whom, before: int | None, limit: int
) -> Sequence[Entry]:
    conditions = _conditions(session, search, whom) + ([Entry.number < before] if before else [])
    entries = select(Entry).where(*conditions).order_by(Entry.number.desc())
    return session.scalars(entries.limit(limit)).all()


def export(session: Session, node: Node, search: Search, whom: Whom) -> Iterator[str]:
    """CSV, oldest first. It is read once the session has committed, a part at a time."""
    audit.record(session, Topic.VIEW, "exported", "audit log")
    rows = select(*(getattr(Entry, name) for name in COLUMNS)).order_by(Entry.number)
    rows = rows.where(*_conditions(session, search, whom)).limit(_ROWS_AT_ONCE)

    def every_row() -> Iterator[Sequence[object]]:
        last = 0
        while True:
            with node.engine.connect() as connection:
                if not (some := connection.execute(rows.where(Entry.number > last)).all()):
                    return
            yield from some
            last = some[-1].number

    return csv_export.as_csv(COLUMNS, every_row())


def _conditions(session: Session, search: Search, whom: Whom) -> list[ColumnElement[bool]]:
    exact = search.model_dump(include={"topic", "actor", "subject"}, exclude_none=True)
    conditions = [getattr(Entry, name) == value for name, value in exact.items()]
    if typed := (search.user or "").strip().casefold():
        actors = session.scalars(select(Entry.actor).distinct())
        conditions.append(Entry.actor.in_([each for each in actors if typed in each.casefold()]))
    if study := whom.study or search.study:
        first_image = select(Image.study_id).filter_by(id=study)
        named = (Study.study_instance_uid == study) | (Study.accession_key == patient_key(study))
        is_it = named | (Study.id == study) | Study.id.in_(first_image)
        # A deleted study is still found by its id.
        conditions.append((Entry.subject == study) | _about_studies(session, is_it))
    if whom.patient:
        own = Study.patient == patient_key(whom.patient)
        # An export does not note whom it listed, so any since their first study may have.
        since = select(func.min(Study.added_at)).where(own).scalar_subquery()
        is_export = (Entry.subject == "worklist") & (Entry.action == "exported")
        conditions.append(_about_studies(session, own) | (is_export & (Entry.at >= since)))
    if search.since:
        conditions.append(Entry.at >= start_of(search.since))
    if search.until:
        is_time = isinstance(until := search.until, datetime)
        conditions.append(
            Entry.at <= (until if is_time else datetime.combine(until, time.max, UTC))
        )
    return conditions


def _about_studies(session: Session, which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Also under the ids that they had before a merge, and from when their files were received."""
    images = session.execute(select(Image.study_id, Image.id).join(Study).where(which)).all()
    received = session.scalars(select(Instance.digest).join(Image).join(Study).where(which))
    files = [json.dumps({"file": digest}) for digest in received]
    is_receipt = (Entry.subject == "") & Entry.detail.in_(files)
    about = Entry.subject.in_({each for pair in images for each in pair})
    return about | is_receipt if files else about
