"""The site's regular call to its hub, and acting on the answer."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.errors import Problem
from app.core.fields import displayable
from app.core.node import Node
from app.jobs import leases
from app.jobs.tables import JobState, Slot
from app.models import registry
from app.models.tables import ServingState
from app.protocol.messages import Bookmark, Briefing, CheckIn, RoundNews, WorkStatus
from app.protocol.reports import RoundReport
from app.protocol.states import Stage
from app.site import keyring, objections
from app.site.client import HubClient
from app.site.tables import Consent, Membership, MirroredRound
from app.studies import cohorts

REVOKED = (
    "The hub has revoked this hospital, so training here has stopped. "
    "Ask its admin for a new invitation, or leave the hub."
)
_AS_TOLD = {JobState.QUEUED: "waiting", JobState.FAILED: "failed", JobState.DECLINED: "declined"}


def check_in(node: Node) -> str | None:
    """Returns the open round's phase, if a round is open."""
    with node.transaction() as session:
        before = Membership.of(session)
        told = message(session, before)
    try:
        briefing = HubClient.of(node).check_in(told)
    except Problem as failure:
        with node.transaction() as session:
            _note_failure(session, before, failure)
        raise

    with node.transaction() as session:
        state = Membership.locked(session)
        if state.site_credential != before.site_credential:
            return None  # The node joined another hub meanwhile.
        state.hub_error, state.is_revoked, state.site_name = None, False, briefing.name
        if not state.is_hub:
            _mirror(session, node, state, briefing)
        if briefing.members is not None:
            keyring.take_listing(session, briefing.members)
        if briefing.carry_on:
            objections.reconsider(session, node)
        else:
            objections.take(session, node, briefing.order)
    return briefing.phase


def _note_failure(session: Session, before: Membership, failure: Problem) -> None:
    state = Membership.locked(session)
    if state.site_credential != before.site_credential:
        return
    if failure.code == "unauthenticated" and not state.is_hub:
        if not state.is_revoked:
            audit.record(session, Topic.MEMBERSHIP, "was revoked by", state.hub_url)
        state.is_revoked = True
        leases.cancel(session, Slot.SITE)
    state.hub_error = REVOKED if state.is_revoked else displayable(str(failure), 500)


def message(session: Session, state: Membership) -> CheckIn:
    consent = Consent.of(session)
    images = 0 if cohorts.training_patients_needed(session) else cohorts.training_images(session)
    work = None
    if job := leases.current(session, Slot.SITE):
        work = WorkStatus(
            round_number=job.round_number,
            stage=Stage(job.kind),
            attempt=job.order.get("attempt", 1),
            state=_AS_TOLD.get(job.state, "working"),
            progress=job.progress,
            error=job.error,
        )
    return CheckIn(
        can_train=bool(images),
        can_validate=not cohorts.held_back_patients_needed(session),
        # Rounded, or else the hub would see each film being labelled.
        most_images=0 if consent.require_dp or not images else 1 << (images - 1).bit_length(),
        signing_key=keyring.own_key(session),
        fingerprint=keyring.fingerprint(session),
        automatic=consent.automatic,
        joined_run=consent.joined_run,
        left_run=consent.left_run,
        knows=ServingState.of(session).promoted_version_id,
        timeline=state.timeline,
        work=work,
        bookmark=None if state.is_hub else state.bookmark or Bookmark(),
    )


def _mirror(session: Session, node: Node, state: Membership, briefing: Briefing) -> None:
    if briefing.timeline != state.timeline:
        session.execute(delete(MirroredRound))
        state.timeline, consent = briefing.timeline, Consent.of(session)
        consent.joined_run = consent.left_run = None
    if briefing.rounds:
        _copy_rounds(session, briefing.rounds)
        state.bookmark = briefing.rounds.bookmark.model_dump(mode="json")
    if briefing.promoted:
        registry.promote(session, briefing.promoted)
        node.version_is_promoted.send()


def _copy_rounds(session: Session, news: RoundNews) -> None:
    for report in news.reports:
        copy, ended = report.model_dump(mode="json"), report.ended_at is not None
        session.merge(MirroredRound(number=report.number, ended=ended, report=copy))
    if news.progress and (row := session.get(MirroredRound, news.progress.number)):
        report = RoundReport.model_validate(row.report).with_progress(news.progress)
        row.report = report.model_dump(mode="json")
