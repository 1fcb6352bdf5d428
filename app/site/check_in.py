"""The site's regular call to its hub, and acting on the answer."""

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.core.errors import Problem
from app.core.fields import displayable
from app.core.node import Node
from app.jobs import leases
from app.jobs.tables import JobKind, JobState, Slot
from app.models import registry
from app.models.tables import ServingState
from app.protocol.messages import Briefing, CheckIn, Limits, TrainingOrder, WorkStatus, agrees_to
from app.protocol.states import Stage
from app.site.client import HubClient
from app.site.tables import Consent, Membership, MirroredRound
from app.studies import cohorts
from ml.patients import Split

_AS_TOLD = {JobState.QUEUED: "waiting", JobState.FAILED: "failed"}


def check_in(node: Node) -> str | None:
    """Returns the open round's phase, if a round is open."""
    with node.transaction() as session:
        before = Membership.of(session)
        message = _message(session, before)
    try:
        briefing = HubClient.of(node).check_in(message)
    except Problem as failure:
        with node.transaction() as session:
            Membership.locked(session).hub_error = displayable(str(failure), 500)
        raise

    with node.transaction() as session:
        state = Membership.locked(session)
        if state.site_credential != before.site_credential:
            return None  # The node joined another hub meanwhile.
        state.hub_error, state.site_name = None, briefing.name
        if not state.is_hub:
            _mirror(session, node, state, briefing)
        _take_order(session, node, briefing)
    return briefing.phase


def _message(session: Session, state: Membership) -> CheckIn:
    data, consent = cohorts.summary(session), Consent.of(session)
    training = data[Split.TRAINING]
    images = 0 if training.patients_needed else training.images
    last_ended = session.scalar(select(func.max(MirroredRound.number)).where(MirroredRound.ended))
    work = None
    if job := leases.current(session, Slot.SITE):
        work = WorkStatus(
            round_number=job.round_number,
            stage=Stage(job.kind),
            state=_AS_TOLD.get(job.state, "working"),
            progress=job.progress,
            error=job.error,
        )
    return CheckIn(
        can_train=bool(images),
        can_validate=not data[Split.VALIDATION].patients_needed,
        # Rounded, or else the hub would see each film being labelled.
        most_images=images and 1 << (images - 1).bit_length(),
        limits=Limits.model_validate(consent),
        automatic=consent.automatic,
        joined_run=consent.joined_run,
        left_run=consent.left_run,
        knows=ServingState.of(session).promoted_version_id,
        timeline=state.timeline,
        work=work,
        history_through=None if state.is_hub else last_ended or 0,
    )


def _mirror(session: Session, node: Node, state: Membership, briefing: Briefing) -> None:
    if briefing.timeline != state.timeline:
        session.execute(delete(MirroredRound))
        state.timeline, consent = briefing.timeline, Consent.of(session)
        consent.joined_run = consent.left_run = None
    for report in briefing.history:
        copy, ended = report.model_dump(mode="json"), report.ended_at is not None
        session.merge(MirroredRound(number=report.number, ended=ended, report=copy))
    if briefing.promoted:
        registry.promote(session, briefing.promoted)
        node.version_is_promoted.send()


def _take_order(session: Session, node: Node, briefing: Briefing) -> None:
    order, consent = briefing.order, Consent.of(session)
    # Consent and limits are checked here, so that no hub can make a hospital do more.
    unwilling = isinstance(order, TrainingOrder) and not agrees_to(consent, order.run_id)
    if order is None or unwilling or Limits.model_validate(consent).objection_to(order):
        leases.cancel(session, Slot.SITE)
        return
    kind, details = JobKind(order.stage), order.model_dump(mode="json")
    if leases.want(session, Slot.SITE, kind, order.round_number, details).state == JobState.QUEUED:
        node.job_is_new.send()
