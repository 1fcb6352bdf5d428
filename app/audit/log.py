"""Adding to the log, in the transaction of the deed itself, so that both happen or neither."""

import json
import logging
from datetime import timedelta

from sqlalchemy import event, insert, select, update
from sqlalchemy.orm import Session

from app.audit.tables import ChainHead, Entry, Topic
from app.core.database import Json, actor_of, now
from app.core.lock import hold_lock

log = logging.getLogger(__name__)

ONE_VIEW = timedelta(minutes=5)
"""A study's page, film and heat map are one view, and so is a page that refreshes itself."""
_FREQUENT = (Topic.VIEW, Topic.STUDY, Topic.SENT)
_HEAD, _MOVE_HEAD = select(ChainHead.length, ChainHead.hash), update(ChainHead)
_ADD = insert(Entry)


def record(
    session: Session, topic: Topic, action: str, subject: object = "", detail: Json | None = None
) -> None:
    """Takes the node's lock, which gives the entries one order."""
    hold_lock(session)
    connection = session.connection()
    length, previous = connection.execute(_HEAD).one()
    deed = {"actor": actor_of(session), "action": action, "subject": str(subject)}
    entry = {"number": length + 1, "at": now(), "topic": topic, "detail": _text(detail), **deed}
    entry["hash"] = Entry(**entry).chained_to(previous)
    connection.execute(_ADD, entry)
    connection.execute(_MOVE_HEAD, {"length": entry["number"], "hash": entry["hash"]})
    if topic not in _FREQUENT:
        fields = {"topic": topic, **deed, "detail": detail or {}}

        @event.listens_for(session, "after_commit", once=True)
        def announce(_session: Session) -> None:
            log.info("%s %s", action, subject, extra=fields)


def record_view(session: Session, action: str, subject: str) -> None:
    """Commits at once, so that the node's lock is not held while the film is drawn."""
    last = _latest(session, subject)
    if last is None or last.action != action or now() - last.at > ONE_VIEW:
        record(session, Topic.VIEW, action, subject)
        session.commit()


def record_sending(session: Session, request: str, content: Json) -> None:
    """A message that only repeats the last of its kind tells the hub nothing new."""
    last = _latest(session, request)
    if last is None or last.detail != _text(content):
        record(session, Topic.SENT, "sent to the hub", request, content)


def _latest(session: Session, subject: str) -> Entry | None:
    alike = select(Entry).filter_by(subject=subject, actor=actor_of(session))
    return session.scalar(alike.order_by(Entry.number.desc()).limit(1))


def _text(detail: Json | None) -> str:
    return json.dumps(detail or {}, sort_keys=True)
