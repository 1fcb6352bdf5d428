"""The hub's answers to what sites ask."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.database import now
from app.core.fields import displayable
from app.core.node import Node
from app.hub import history, runs
from app.hub.tables import Assignment, HubState, Round, Site
from app.models import registry
from app.models.version import Network
from app.protocol.messages import (
    Briefing,
    CheckIn,
    DeliveredUpdate,
    TrainingOrder,
    ValidationOrder,
    WorkStatus,
)
from app.protocol.states import STAGE_DURING, Stage, WorkState
from ml.federated import fedavg


def check_in(session: Session, site: Site, message: CheckIn) -> Briefing:
    state = HubState.locked(session)
    site.seen_at = now()
    site.can_train, site.can_validate = message.can_train, message.can_validate
    site.most_images = message.most_images
    site.automatic = message.automatic
    site.joined_run, site.left_run = message.joined_run, message.left_run

    order = None
    round_ = runs.open_round(session)
    if round_ and (stage := STAGE_DURING.get(round_.state)):
        work = session.get(Assignment, (round_.number, site.id, stage))
        if work and work.is_awaited and _goes_on(round_, work, message.work):
            order = _order(session, round_, work)
            if objection := message.limits.objection_to(order):
                order, work.state, work.error = None, WorkState.DECLINED, objection
    known = message.history_through
    if known and message.timeline != state.timeline:
        known = 0
    promoted = registry.promoted(session)
    return Briefing(
        name=site.name,
        timeline=state.timeline,
        phase=round_ and round_.phase,
        order=order,
        promoted=promoted if promoted and promoted.id != message.knows else None,
        history=[] if known is None else history.reports(session, after=known),
    )


def phase(node: Node) -> str | None:
    with node.transaction() as session:
        round_ = runs.open_round(session)
        return round_.phase if round_ else None


def base_of(session: Session, node: Node, digest: str) -> str | None:
    """The weights that one round's step turns into these, if the hub still has that step."""
    bases = select(Round.base_weights).filter_by(aggregate_weights=digest)
    return session.scalar(bases) if digest in node.steps else None


def _goes_on(round_: Round, work: Assignment, status: WorkStatus | None) -> bool:
    """Note how the site is doing; False once it has given up."""
    if status is None or (status.round_number, status.stage) != (work.round_number, work.stage):
        work.state, work.progress, work.error = WorkState.WAITING, 0, None
        return True
    # Past the deadline, only progress shows that the worker has not hung.
    is_moving = status.progress > work.progress or not round_.is_overdue
    work.state, work.progress = WorkState(status.state), status.progress
    work.error = status.error and displayable(status.error, 500)
    if work.state == WorkState.WORKING and is_moving and not work.error:
        work.active_at = now()
    return work.is_awaited


def _order(session: Session, round_: Round, work: Assignment) -> TrainingOrder | ValidationOrder:
    recipe = round_.run.recipe
    if work.stage == Stage.TRAIN:
        return TrainingOrder(
            round_number=round_.number,
            run_id=round_.run_id,
            position=round_.position,
            recipe=recipe,
            weights=round_.base_weights,
            seed=fedavg.training_seed(recipe.seed, round_.position, work.site_id),
            last_accepted=_last_accepted(session, round_, work.site_id),
        )
    baseline = round_.baseline_version_id
    return ValidationOrder(
        round_number=round_.number,
        candidate=Network(weights=round_.aggregate_weights, input_size=recipe.input_size),
        baseline=registry.get(session, baseline) if baseline else None,
    )


def _last_accepted(session: Session, round_: Round, site_id: int) -> str | None:
    result = session.scalar(
        select(Assignment.result)
        .filter_by(site_id=site_id, stage=Stage.TRAIN, state=WorkState.DONE)
        .join(Round)
        .filter_by(run_id=round_.run_id)
        .order_by(Round.number.desc())
        .limit(1)
    )
    return DeliveredUpdate.model_validate(result).delta if result else None
