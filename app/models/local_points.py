"""The operating points that this hospital has fitted: applying them, and going back."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import actor_of, now
from app.core.errors import found
from app.core.lock import take_lock
from app.core.node import Node
from app.models.tables import StoredPoint
from app.models.version import LocalPoint

_STANDING = (
    select(StoredPoint.id)
    .filter_by(version_id=bindparam("version"), reverted_at=None)
    .order_by(StoredPoint.id.desc())
)


def standing(session: Session, node: Node, version_id: str) -> dict[int, LocalPoint]:
    """By id, newest first. Where two fit a film, the newer one holds."""
    ids = session.connection().scalars(_STANDING, {"version": version_id}).all()
    return {each: get(session, node, each) for each in ids}


def in_force(session: Session, node: Node, version_id: str) -> dict[int, LocalPoint]:
    """Each standing point with only the machines that no newer one has taken over."""
    taken, points = set[tuple[object, str | None]](), {}
    for number, point in standing(session, node, version_id).items():
        if machines := [each for each in point.machines if (point.ages, each) not in taken]:
            taken.update((point.ages, each) for each in machines)
            points[number] = point.model_copy(update={"machines": machines})
    return points


def get(session: Session, node: Node, point_id: int) -> LocalPoint:
    parsed = node.service(_parsed_points)
    if point_id not in parsed:
        parsed[point_id] = LocalPoint.model_validate(
            session.get_one(StoredPoint, point_id).point_json
        )
    return parsed[point_id]


def apply(session: Session, version_id: str, points: Sequence[LocalPoint], action: str) -> None:
    take_lock(session)
    applied = {"version_id": version_id, "applied_by": actor_of(session), "applied_at": now()}
    rows = [StoredPoint(point_json=point.model_dump(mode="json"), **applied) for point in points]
    session.add_all(rows)
    session.flush()
    described = {
        str(row.id): point.model_dump(mode="json", exclude={"centre"})
        for row, point in zip(rows, points, strict=True)
    }
    audit.record(session, Topic.MODEL, action, version_id, {"points": described})


def revert(session: Session, point_id: int) -> None:
    """Undo the application that the point came with. Doing so again changes nothing."""
    take_lock(session)
    named = found(session.get(StoredPoint, point_id), "operating point")
    together = {"version_id": named.version_id, "applied_at": named.applied_at, "reverted_at": None}
    rows = session.scalars(select(StoredPoint).filter_by(**together)).all()
    _end(session, rows, "reverted operating points")


def withdraw_outdated(session: Session, node: Node, version_id: str, served_id: str) -> None:
    """Before a version serves again, drop what an admin has since changed on another version."""
    take_lock(session)
    rows = {row: get(session, node, row.id) for row in session.scalars(select(StoredPoint))}
    wanted, outdated = in_force(session, node, served_id).values(), []
    for row, point in rows.items():
        if row.version_id != version_id or row.reverted_at:
            continue
        changed_since = any(
            other.version_id != version_id
            and (other.reverted_at or other.applied_at) > row.applied_at
            and point.shares_films_with(theirs)
            for other, theirs in rows.items()
        )
        still_wanted = any(point.shares_films_with(e) and point.asked == e.asked for e in wanted)
        if changed_since and not still_wanted:
            outdated.append(row)
    _end(session, outdated, "withdrew outdated operating points")


def _end(session: Session, rows: Sequence[StoredPoint], action: str) -> None:
    for row in rows:
        row.reverted_at = now()
    session.flush()
    if rows:
        detail = {"points": [row.id for row in rows]}
        audit.record(session, Topic.MODEL, action, rows[0].version_id, detail)


def _parsed_points(_node: Node) -> dict[int, LocalPoint]:
    """Every prediction needs them, and a stored point never changes."""
    return {}
