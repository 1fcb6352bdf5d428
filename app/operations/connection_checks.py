"""The doctor's checks of the DICOM listener, its queue and each peer."""

from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import func, select

from app.connections import peers, traffic
from app.connections.tables import Fate, Instance, InstanceState
from app.core.database import now
from app.core.errors import Problem
from app.core.formats import counted
from app.core.node import Node
from app.core.tables import NodeRecord
from app.operations import delivering
from app.operations.connection_health import SHADOW, PeerStatus
from app.operations.findings import Finding, Health
from app.pacs import inbox

RECENT, STALLED = timedelta(days=1), timedelta(minutes=15)


def examine(node: Node) -> Iterator[Finding]:
    yield from _inbox(node)
    yield from _peers(node)


def _inbox(node: Node) -> Iterator[Finding]:
    with node.transaction() as session:
        port, senders = NodeRecord.of(session).dicom_port, any(p.host for p in peers.every(session))
        refused = [
            e
            for e in traffic.latest(session)
            if e.fate == Fate.REFUSED and now() - e.last_at < RECENT
        ]
        oldest = session.scalar(
            select(func.min(Instance.received_at)).filter_by(state=InstanceState.WAITING)
        )
        failed = inbox.waiting(session, InstanceState.FAILED)
        waiting = counted(inbox.waiting(session), "image")
    if port and node.is_serving():
        listening = f"It listens on port {port}, as {node.settings.ae_title}."
        advice = "" if senders else " No peer may send yet. Add one with: pneumofed pacs add"
        yield Finding("dicom", Health.OK if senders else Health.NOTE, listening + advice)
    elif senders:
        yield Finding(
            "dicom", Health.NOTE, "No peer can send. Start: pneumofed serve --dicom-port N"
        )
    for each in refused[:3]:
        yield Finding("dicom", Health.NOTE, f"It refused {each.sender}. {each.reason}")
    if oldest and now() - oldest > STALLED:
        since = f"{oldest:%Y-%m-%d %H:%M} UTC"
        yield Finding(
            "inbox", Health.FAULT, f"Scoring is behind by {waiting}, the oldest from {since}."
        )
    if failed:
        detail = f"{counted(failed, 'image')} could not be read. The Connections page says why."
        yield Finding("inbox", Health.NOTE, detail)


def _peers(node: Node) -> Iterator[Finding]:
    with node.transaction() as session:
        named = list(zip(peers.every(session), PeerStatus.every(session), strict=False))
    for peer, status in named:
        try:
            said = f"{peer.name} is a webhook." if peer.is_webhook else delivering.probe(node, peer)
            health = Health.OK
        except Problem as failure:
            said, health = failure.detail, Health.FAULT
        if status.waiting:
            why = "" if status.why in (None, said) else f" {status.why}"
            said += f" The outbox has {status.waiting:,} for it.{why}"
            health = Health.FAULT if status.why not in (None, SHADOW) else health
        yield Finding("peer", health, said)
