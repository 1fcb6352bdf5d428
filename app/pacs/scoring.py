"""Scoring the inbox's images, a study at a time, once that study has been quiet."""

import io
import logging
from collections.abc import Sequence
from datetime import timedelta
from pathlib import PurePath

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app.accounts.roles import Caller, Role
from app.audit import log as audit
from app.audit.tables import Topic
from app.connections.tables import Instance, InstanceState
from app.core.database import now
from app.core.errors import InvalidInput, Unavailable, found
from app.core.lock import take_lock
from app.core.node import Node
from app.core.outages import outage_of
from app.models import registry
from app.pacs import inbox, reporting
from app.studies import intake
from app.studies.tables import Image
from ml.imaging import decoding
from ml.refusals import RefusedImage

log = logging.getLogger(__name__)

MOST_CRASHES = 5
_WAITS = Instance.state == InstanceState.WAITING


def score_next(node: Node) -> float | None:
    """Returns the seconds until another study is due, or None if none waits."""
    last = func.max(Instance.received_at)
    oldest = select(Instance.examination, last).where(_WAITS).group_by(Instance.examination)
    with node.transaction() as session:
        if (first := session.execute(oldest.order_by(last).limit(1)).first()) is None:
            return None
        if (
            pause := first[1] + timedelta(seconds=node.settings.quiet_seconds) - now()
        ) > timedelta():
            return pause.total_seconds()
        registry.require_served(session)
        of_study = select(Instance).where(_WAITS).filter_by(examination=first[0])
        instances = session.scalars(of_study.order_by(Instance.id)).all()
    _finish(node, instances, [_score(node, instance) for instance in instances])
    return 0


def _score(node: Node, instance: Instance) -> tuple[str | None, str | None]:
    """The id of its image, or why it has none. An outage raises, and the study waits."""
    if instance.attempts >= MOST_CRASHES:
        return None, f"The node stopped {MOST_CRASHES} times while reading it."
    _note_attempts(node, instance, instance.attempts + 1)
    sender = Caller(instance.sender, Role.RADIOLOGIST, instance.sender)

    def is_gone(session: Session) -> bool:
        return session.get(Instance, instance.id) is None

    try:
        content = decoding.read_stored(node.inbox.path(instance.digest), instance.digest)
        upload = intake.Upload(
            io.BytesIO(content), file_name(instance), sender, is_withdrawn=is_gone
        )
        prediction = intake.take_in(node, upload).prediction
    except (InvalidInput, RefusedImage) as refusal:
        return None, str(refusal)
    except Exception as error:
        if outage_of(error) or isinstance(error, Unavailable):
            _note_attempts(node, instance, instance.attempts)
            raise
        log.exception("Instance %d could not be scored", instance.id)
        return None, "The node failed on it. Its log has the details."
    return prediction.image_id if prediction else None, None


def file_name(instance: Instance) -> PurePath:
    return PurePath(f"{instance.sop_instance_uid.replace('/', '_')}.dcm")


def _note_attempts(node: Node, instance: Instance, attempts: int) -> None:
    with node.transaction() as session:
        session.execute(update(Instance).filter_by(id=instance.id).values(attempts=attempts))


def _finish(
    node: Node, scored: Sequence[Instance], outcomes: list[tuple[str | None, str | None]]
) -> None:
    """The images leave the queue in the commit that queues their result, so neither is lost."""
    with node.transaction() as session:
        take_lock(session)
        for each, (image_id, error) in zip(scored, outcomes, strict=True):
            instance = session.get(Instance, each.id)
            if instance and image_id and session.get(Image, image_id) is None:
                session.delete(instance)  # Its study was deleted meanwhile.
            elif instance and instance.digest == each.digest:
                instance.state = InstanceState.FAILED if error else InstanceState.SCORED
                instance.image_id, instance.error = image_id or instance.image_id, error
        reporting.report(session, node, scored[0].examination)
    node.delivery_is_due.send()
    inbox.discard_files(node, [each.digest for each in scored])


def try_again(session: Session, node: Node, instance_id: int) -> None:
    instance = _failed(session, instance_id)
    instance.state, instance.attempts = InstanceState.WAITING, 0
    node.image_has_arrived.send()


def delete_failed(node: Node, instance_id: int, by: str) -> None:
    with node.transaction(by) as session:
        session.delete(instance := _failed(session, instance_id))
        audit.record(session, Topic.STUDY, "deleted unread image", detail={"file": instance.digest})
    inbox.discard_files(node, [instance.digest])


def _failed(session: Session, instance_id: int) -> Instance:
    take_lock(session)
    failed = select(Instance).filter_by(id=instance_id, state=InstanceState.FAILED)
    return found(session.scalar(failed), "unread image")
