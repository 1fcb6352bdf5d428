"""Starting, leaving and following runs, whether this node is the hub or a member of one.

On the hub these go straight to its database, so they work while it is not serving.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.errors import Conflict, NotFound
from app.core.formats import counted
from app.core.node import Node
from app.hub import members, runs
from app.hub.tables import Site
from app.models import registry
from app.models.tables import ServingState, StoredVersion
from app.models.version import ModelVersion
from app.operations import round_history
from app.protocol.messages import Opening
from app.protocol.recipe import RecipeRequest, Start
from app.protocol.reports import RoundReport
from app.site import participation
from app.site.client import HubClient
from app.site.tables import Consent, Membership, MirroredRound
from app.studies import cohorts


def rounds(session: Session, run_id: int | None = None) -> list[RoundReport]:
    """The federation's rounds, or those of one run, oldest first."""
    known = round_history.present(session)
    return known.reports([each for each in known.outlines if run_id in (None, each.run_id)])


def has_open_round(session: Session) -> bool:
    state = Membership.of(session)
    if state.is_hub:
        return runs.open_round(session) is not None
    is_open = session.scalar(select(MirroredRound.number).filter_by(ended=False)) is not None
    return is_open and not state.is_revoked


def can_start_from(session: Session, node: Node, version_id: str) -> bool:
    """A run starts from weights that the hub has, and a member's own never leave it."""
    if Membership.of(session).is_hub:
        stored = session.get(StoredVersion, version_id)
        return stored is not None and stored.weights in node.weights
    if version_id in (ServingState.of(session).promoted_version_id, registry.shipped().id):
        return True
    known = round_history.present(session).outlines
    return any(version_id in (each.version, each.base_version) for each in known)


def may_start(session: Session) -> bool:
    """A hub needs no images of its own, as long as it has members to train."""
    return not cohorts.training_patients_needed(session) or members.has_members(session)


def train(node: Node, request: RecipeRequest, by: str) -> Opening:
    """Take part in the open run, opening one if none is."""
    with node.transaction(by) as session:
        state, needed = Membership.of(session), cohorts.training_patients_needed(session)
        if not may_start(session):
            detail = f"Training needs images of {counted(needed, 'more patient')}."
            raise Conflict("not_enough_data", f"{detail} Import some first.")
        own = members.own_site(session) if state.is_hub else None
        if not needed:
            _check_own_limits(session, request, _likely_start(session, node, own, request))
        if own:
            return _consent(session, node, runs.open_or_join(session, node, own, request))
        serving = ServingState.of(session)
    is_behind = serving.served_version_id != serving.promoted_version_id
    if request.start == Start.SERVED and not request.from_version and is_behind:
        request = request.model_copy(update={"from_version": serving.served_version_id})
    try:
        opening = HubClient.of(node).open_or_join(request)
    except NotFound:
        detail = (
            f"The hub does not have version {request.from_version}, so no run can start from it."
        )
        raise NotFound(f"{detail} Its promoted version is {serving.promoted_version_id}.") from None
    with node.transaction(by) as session:
        return _consent(session, node, opening)


def _check_own_limits(session: Session, request: RecipeRequest, start: ModelVersion | None) -> None:
    consent = Consent.of(session)
    if over := consent.over_limits(request.size_from(start), request.epochs):
        detail = f"The run is over this hospital's limit. {over} Raise it on the Training page."
        raise Conflict("over_limit", detail)
    if consent.require_dp and not request.epsilon and not has_open_round(session):
        raise Conflict("over_limit", "This hospital requires differential privacy. Give an ε.")


def _likely_start(
    session: Session, node: Node, own: Site | None, request: RecipeRequest
) -> ModelVersion | None:
    """Only the hub knows for sure. A member declines any order that turns out to be too large."""
    if own:
        return runs.starting_version(session, node, own, request)
    return registry.served(session)


def _consent(session: Session, node: Node, opening: Opening) -> Opening:
    participation.decide(session, node, opening.run_id, take_part=True)
    return opening


def decide(session: Session, node: Node, run_id: int, take_part: bool) -> None:
    """Start or stop training here in an open run. The next check-in tells the hub."""
    if not has_open_round(session) or round_history.present(session).outlines[-1].run_id != run_id:
        raise Conflict("run_ended", "This run is not open.")
    participation.decide(session, node, run_id, take_part)


def cancel(node: Node, run_id: int, by: str) -> None:
    with node.transaction(by) as session:
        if Membership.of(session).is_hub:
            return runs.cancel(session, members.own_site(session), run_id)
        audit.record(session, Topic.ROUND, "asked to cancel run", run_id)
    return HubClient.of(node).cancel(run_id)
