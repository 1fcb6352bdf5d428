"""Adding to the log, in the transaction of the deed itself, so that both happen or neither."""

import json
import logging
from datetime import timedelta

from sqlalchemy import event, select, update
from sqlalchemy.orm import Session

from app.audit.tables import Entry, Topic
from app.database import Json, actor_of, now
from app.node_state import NodeState

log = logging.getLogger(__name__)

ONE_VIEW = timedelta(minutes=5)
"""A study's page, film and heat map are one view, and so is a page that refreshes itself."""
_FREQUENT = (Topic.VIEW, Topic.STUDY, Topic.SENT)


def record(
    session: Session, topic: Topic, action: str, subject: object = "", detail: Json | None = None
) -> None:
    """Takes the node's lock, which gives the entries one order."""
    head = update(NodeState).execution_options(synchronize_session=False)
    lengthen = head.values(audit_length=NodeState.audit_length + 1)
    number, previous = session.execute(
        lengthen.returning(NodeState.audit_length, NodeState.audit_head)
    ).one()
    deed = {"actor": actor_of(session), "action": action, "subject": str(subject)}
    entry = Entry(number=number, at=now(), topic=topic, detail=_text(detail), **deed)
    entry.hash = entry.chained_to(previous)
    session.add(entry)
    session.execute(head.values(audit_head=entry.hash))
    if topic not in _FREQUENT:
        fields = {"topic": topic, **deed, "detail": detail or {}}

        @event.listens_for(session, "after_commit", once=True)
        def announce(_session: Session) -> None:
            log.info("%s %s", action, subject, extra={"fields": fields})


def record_view(session: Session, action: str, subject: str) -> None:
    """Commits, or the node's lock would be held while the film is drawn."""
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
