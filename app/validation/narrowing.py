"""Whether a version would refuse films that this node has been answering."""

from collections import Counter

from sqlalchemy import func, select
from sqlalchemy.orm import Session, joinedload

from app.core.formats import BANDS, machine
from app.core.node import Node
from app.models.measuring import Measurement
from app.models.serving import Known, Rule
from app.studies import measurements
from app.studies.tables import Image, Prediction, Study
from ml.progress import Progress
from ml.refusals import OutOfScope
from ml.scope.age_bands import AgeBand

RECENT_FILMS = 200
"""Of each age band and machine."""
TOLERATED_SHARE = 0.03
"""A few films always lie near the edge of the scope, and change sides with any new centre."""


def has_answered(session: Session) -> bool:
    return (
        session.scalar(select(Prediction.id).where(Prediction.label.is_not(None)).limit(1))
        is not None
    )


def losses(node: Node, served: Rule, candidate: Rule, progress: Progress) -> list[str]:
    """A sentence for each group of films that would go unanswered."""
    films = _recently_answered(node)
    points = measurements.points(node, [digest for digest, _ in films], progress)
    answered, lost = Counter[str](), Counter[str]()
    for (_, known), point in zip(films, points, strict=True):
        measured = Measurement.at(node, point if node.settings.scope_check else None, log_odds=0)
        if point is not None and _answers(served, measured, known):
            group = f"{BANDS[AgeBand.of(served.age(measured, known))]}, {machine(known.machine)}"
            answered[group] += 1
            lost[group] += not _answers(candidate, measured, known)
    return [
        f"It would refuse {count} of the last {answered[group]} films answered of {group}."
        for group, count in lost.items()
        if count > TOLERATED_SHARE * answered[group]
    ]


def _answers(rule: Rule, measured: Measurement, known: Known) -> bool:
    try:
        rule.decide(measured, known)
    except OutOfScope:
        return False
    return True


def _recently_answered(node: Node) -> list[tuple[str, Known]]:
    newness = func.row_number().over(
        partition_by=(Prediction.age_band, Image.machine), order_by=Prediction.id.desc()
    )
    answered = select(Image.id, newness.label("place")).join(Prediction)
    ranked = answered.where(Prediction.label.is_not(None)).subquery()
    recent = select(Image).where(
        Image.id.in_(select(ranked.c.id).where(ranked.c.place <= RECENT_FILMS))
    )
    with node.transaction() as session:
        images = session.scalars(recent.options(joinedload(Image.study).selectinload(Study.images)))
        return [(image.digest, image.known) for image in images]
