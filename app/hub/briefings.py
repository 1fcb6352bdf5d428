"""The hub's answers to what sites ask."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.database import now
from app.core.fields import displayable
from app.core.node import Node
from app.hub import deadlines, masked_rounds, members, mirroring, ordering, runs
from app.hub.tables import Assignment, HubState, Round, Site
from app.models import registry
from app.models.tables import ServingState
from app.protocol import signing
from app.protocol.messages import Bookmark, Briefing, CheckIn, WorkStatus
from app.protocol.states import STAGE_DURING, Stage, WorkState


def check_in(session: Session, site: Site, message: CheckIn) -> Briefing:
    """Every site calls each second, so whatever names them all is sent only when it is new."""
    state = HubState.locked(session)
    if site.signing_key != message.signing_key:
        state.fingerprint = None
    site.seen_at = now()
    site.can_train, site.can_validate = message.can_train, message.can_validate
    site.most_images, site.signing_key = message.most_images, message.signing_key
    site.automatic = message.automatic
    site.joined_run, site.left_run = message.joined_run, message.left_run

    # A restored hub reuses numbers. Its own site was restored with it.
    same_timeline = site.own or message.timeline == state.timeline
    round_, order, carry_on = runs.open_round(session), None, False
    if round_ and (work := _wanted_work(session, round_, site, message.work)):
        carry_on = same_timeline and _is_about(message.work, round_, work)
        order = None if carry_on else ordering.order_for(session, round_, work)
    bookmark = message.bookmark and (message.bookmark if same_timeline else Bookmark())
    knows_promoted = message.knows == ServingState.of(session).promoted_version_id
    promoted = None if knows_promoted else registry.promoted(session)
    keys = _members_if_other(session, state, message.fingerprint)
    session.commit()  # Reports can be long, and need no lock: one that is overtaken is sent again.
    return Briefing(
        name=site.name,
        timeline=state.timeline,
        phase=round_ and round_.phase,
        order=order,
        carry_on=carry_on,
        members=keys,
        promoted=promoted,
        rounds=bookmark and mirroring.news(session, state, round_, site, bookmark),
    )


def phase(node: Node) -> str | None:
    with node.transaction() as session:
        round_ = runs.open_round(session)
        return round_.phase if round_ else None


def base_of(session: Session, node: Node, digest: str) -> str | None:
    """The weights that one round's step turns into these, if the hub still has that step."""
    bases = select(Round.base_weights).filter_by(aggregate_weights=digest)
    return session.scalar(bases) if digest in node.steps else None


def _members_if_other(
    session: Session, state: HubState, heard: str | None
) -> dict[str, str] | None:
    if heard and heard == state.fingerprint:
        return None
    keys = members.signing_keys(session)
    state.fingerprint = signing.fingerprint(keys)
    return None if heard == state.fingerprint else keys


def _wanted_work(
    session: Session, round_: Round, site: Site, status: WorkStatus | None
) -> Assignment | None:
    stage = STAGE_DURING.get(round_.state)
    work = session.get(Assignment, (round_.number, site.id, stage)) if stage else None
    if work and _goes_on(round_, work, status) and not masked_rounds.has_dropout(session, round_):
        return work
    return None


def _is_about(status: WorkStatus | None, round_: Round, work: Assignment) -> bool:
    """If so, the site has the order, which stays the same throughout an attempt."""
    wanted = work.round_number, work.stage, round_.attempt
    return status is not None and (status.round_number, status.stage, status.attempt) == wanted


def _goes_on(round_: Round, work: Assignment, status: WorkStatus | None) -> bool:
    """Note how the site is doing; False once it has given up."""
    has_left = deadlines.has_left(round_, work)
    if work.is_awaited and has_left:
        work.state, work.error = WorkState.LEFT, None
    has_come_back = (work.stage, work.state) == (Stage.TRAIN, WorkState.LEFT) and not has_left
    if has_come_back:
        work.active_at = now()
    elif not work.is_awaited:
        return False
    if status is None or not _is_about(status, round_, work):
        work.state, work.progress, work.error = WorkState.WAITING, 0, None
        return True
    # Past the deadline, only progress shows that the worker has not hung.
    is_moving = status.progress > work.progress or not round_.is_overdue
    work.state, work.progress = WorkState(status.state), status.progress
    work.error = status.error and displayable(status.error, 500)
    if work.state == WorkState.WORKING and is_moving and not work.error:
        work.active_at = now()
    return work.is_awaited
