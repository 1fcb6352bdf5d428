"""Starting, leaving and following runs, whether this node is the hub or a member of one.

On the hub these go straight to its database, so they work while it is not serving.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.errors import Conflict
from app.core.formats import counted
from app.core.node import Node
from app.hub import history, members, runs
from app.hub.tables import Site
from app.models import registry
from app.models.version import ModelVersion
from app.protocol.messages import Limits, Opening
from app.protocol.recipe import RecipeRequest
from app.protocol.reports import RoundReport
from app.site import participation
from app.site.client import HubClient
from app.site.tables import Consent, Membership, MirroredRound
from app.studies import cohorts
from ml.patients import Split


def rounds(session: Session) -> list[RoundReport]:
    """The federation's rounds, oldest first."""
    if Membership.of(session).is_hub:
        return history.reports(session)
    mirrored = session.scalars(select(MirroredRound.report).order_by(MirroredRound.number))
    return [RoundReport.model_validate(report) for report in mirrored]


def has_open_round(session: Session) -> bool:
    if Membership.of(session).is_hub:
        return runs.open_round(session) is not None
    return session.scalar(select(MirroredRound.number).filter_by(ended=False)) is not None


def patients_needed(session: Session) -> int:
    return cohorts.summary(session)[Split.TRAINING].patients_needed


def may_start(session: Session) -> bool:
    """A hub needs no images of its own, as long as it has members to train."""
    return not patients_needed(session) or members.has_members(session)


def train(node: Node, request: RecipeRequest, by: str) -> Opening:
    """Take part in the open run, opening one if none is."""
    with node.transaction(by) as session:
        state, needed = Membership.of(session), patients_needed(session)
        if not may_start(session):
            detail = f"Training needs images of {counted(needed, 'more patient')}."
            raise Conflict("not_enough_data", f"{detail} Import some first.")
        own = members.own_site(session) if state.is_hub else None
        size = request.size_from(_likely_start(session, node, own, request))
        objection = Limits.model_validate(Consent.of(session)).objection(size, request.epochs)
        if objection and not needed:
            detail = (
                f"The run is over this hospital's limit. {objection} Raise it on the Training page."
            )
            raise Conflict("over_limit", detail)
        if own:
            return _consent(session, runs.open_or_join(session, node, own, request))
    opening = HubClient.of(node).open_or_join(request)
    with node.transaction(by) as session:
        return _consent(session, opening)


def _likely_start(
    session: Session, node: Node, own: Site | None, request: RecipeRequest
) -> ModelVersion | None:
    """Only the hub knows for sure. A member declines any order that turns out to be too large."""
    if own:
        return runs.starting_version(session, node, own, request)
    return registry.promoted(session)


def _consent(session: Session, opening: Opening) -> Opening:
    participation.decide(session, opening.run_id, take_part=True)
    return opening


def decide(session: Session, run_id: int, take_part: bool) -> None:
    """Start or stop training here in an open run. The next check-in tells the hub."""
    known = rounds(session)
    if not known or known[-1].ended_at or known[-1].run_id != run_id:
        raise Conflict("run_ended", "This run is not open.")
    participation.decide(session, run_id, take_part)


def cancel(node: Node, run_id: int, by: str) -> None:
    with node.transaction(by) as session:
        if Membership.of(session).is_hub:
            return runs.cancel(session, members.own_site(session), run_id)
        audit.record(session, Topic.ROUND, "asked to cancel run", run_id)
    return HubClient.of(node).cancel(run_id)
