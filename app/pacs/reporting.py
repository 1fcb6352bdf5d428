"""Deciding that an examination has a new result for the archive, and queueing it."""

import uuid

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.connections import outbox
from app.connections.tables import Delivery, Instance, InstanceState, Item, Peer, Report
from app.core.lock import take_lock
from app.core.node import Node
from app.models.tables import ServingState
from app.studies.tables import NOT_SCORED_PRIORITY, Image

_TAKES_RESULTS = select(Peer).where(Peer.send_results, Peer.cursor.is_(None))


def report(session: Session, node: Node, examination: str) -> None:
    """Unless it would only repeat the last. It needs the node's lock."""
    instances = session.scalars(select(Instance).filter_by(examination=examination)).all()
    is_quiet = all(each.state != InstanceState.WAITING for each in instances)
    peers = session.scalars(_TAKES_RESULTS).all()
    if not (instances and is_quiet and peers) or ServingState.of(session).shadow:
        return
    source = max(instances, key=lambda each: (*_urgency(each), -each.id))
    image = None if source.error else source.image
    prediction = image and image.prediction
    if not (source.may_be_chest or (image and image.frontal_chest)) or (image and not prediction):
        return
    refusal = prediction.detail if prediction else source.error
    new = Report(instance_id=source.id, prediction=prediction, refusal=refusal)
    earlier = select(Report).join(Instance).where(Instance.examination == examination)
    last = session.scalar(earlier.order_by(Report.number.desc()).limit(1))
    if last and _gist(last) == _gist(new):
        return

    new.number = last.number + 1 if last else 1
    new.uids = _uids(node, source, new, last)
    if last:  # An outdated result is not sent on.
        session.execute(delete(Delivery).where(outbox.WAITS).filter_by(report_id=last.id))
    for peer in peers:
        session.add_all(
            Delivery(peer=peer, item=e, report=new) for e in (Item.REPORT, Item.CAPTURE)
        )


def report_again(node: Node, study_id: str) -> None:
    """After a reader has changed the result of a study that came from an archive."""
    of_study = select(Instance.examination).join(Image).where(Image.study_id == study_id)
    with node.transaction() as session:
        take_lock(session)
        for examination in set(session.scalars(of_study)):
            report(session, node, examination)
    node.delivery_is_due.send()


def _urgency(instance: Instance) -> tuple[bool, bool, float]:
    """As a study chooses the image that gives its result."""
    if instance.image is None or instance.error:
        return instance.may_be_frontal and instance.may_be_chest, True, NOT_SCORED_PRIORITY
    return instance.image.may_be_frontal, not instance.image.is_copy, instance.image.priority


def _gist(of: Report) -> tuple[object, ...]:
    made = of.prediction
    if made is None or of.refusal:
        return (of.refusal,)
    return of.instance_id, made.model_version, made.probability, made.threshold


def _uids(node: Node, source: Instance, new: Report, last: Report | None) -> dict[str, str]:
    """Derived, so that a restored node which scores the study again repeats them (PS3.5 B.2)."""

    def uid(*parts: object) -> str:
        name = repr((node.id, source.examination, *parts))
        return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"

    content = source.sop_instance_uid, new.number, *(_gist(new)[1:] or _gist(new))
    uids = {item.value: uid(item.value, *content) for item in (Item.REPORT, Item.CAPTURE)}
    uids |= {f"{name} series": uid(name) for name in list(uids)}
    uids |= {
        "finding": uid("finding"),
        "device": f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, node.id).int}",
    }
    return uids | ({"predecessor": last.uids[Item.REPORT]} if last else {})
