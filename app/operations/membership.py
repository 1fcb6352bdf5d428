"""Who belongs to which hub: inviting a hospital, joining another's hub, and leaving it."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.credentials import hashed, new_secret
from app.core.errors import Conflict, Problem
from app.core.node import Node
from app.hub import members, runs
from app.hub.members import IssuedInvitation, NewInvitation
from app.hub.tables import Invitation
from app.jobs import leases
from app.jobs.tables import Slot
from app.models.tables import ServingState
from app.operations import training
from app.protocol.invitation import InvitationText
from app.protocol.messages import Admission
from app.protocol.states import RoundState
from app.site.client import HubClient, HubUnreachable
from app.site.tables import ArchivedRound, Consent, MemberKey, Membership, MirroredRound

NOT_THE_HUB = "it did not show the invitation's certificate, and"


def invite(session: Session, node: Node, new: NewInvitation) -> IssuedInvitation:
    if not Membership.locked(session).is_hub:
        raise Conflict("not_hub", "This node has joined a hub. Invitations are made there.")
    return members.invite(session, node.settings, new)


def rename(session: Session, site_id: int, name: str) -> None:
    """Other sites learn their new name when they next check in; the hub's own need not wait."""
    if members.rename(session, site_id, name).own and (state := Membership.of(session)).is_hub:
        state.site_name = name


def join(node: Node, text: str, by: str, allow_unmasked: bool = False) -> Membership:
    """The node keeps its studies and its own rounds, and its model until the hub's passes here."""
    invitation = InvitationText.decode(text)
    with node.transaction() as session:
        if members.invitation_for(session, invitation.secret):
            detail = "This node made that invitation. Use it at the invited hospital."
            raise Conflict("own_invitation", detail)
        if members.has_members(session):
            raise Conflict("has_members", "A hub that has members cannot join another.")
        former = Membership.of(session).hub_url

    admission, certificate = _redeem(node, invitation)
    former_hub = HubClient.of(node) if former else None

    with node.transaction(by) as session:
        state = Membership.locked(session)
        if round_ := runs.open_round(session):
            runs.abandon(session, round_, RoundState.CANCELLED, "This node joined another hub.")
        session.execute(delete(Invitation))
        _forget_hub(session, state)
        state.hub_url, state.hub_certificate = str(invitation.url).rstrip("/"), certificate
        state.site_name, state.site_credential = admission.name, admission.credential
        state.timeline = admission.timeline
        Consent.of(session).allow_unmasked = allow_unmasked
        terms = {"as": admission.name, "allow_unmasked": allow_unmasked}
        audit.record(session, Topic.MEMBERSHIP, "joined", state.hub_url, terms)
    if former_hub:
        _resign(node, former_hub, former)
    return state


def _redeem(node: Node, invitation: InvitationText) -> tuple[Admission, str | None]:
    """Also returns the certificate to trust from now on, or None to trust the authorities.

    A hub cannot know whether a proxy with a public certificate stands at its address.
    """
    url, own = str(invitation.url), invitation.certificate
    try:
        return HubClient(node, url, own).redeem(invitation.secret), own
    except HubUnreachable as failure:
        if own is None or failure.code != "bad_certificate":
            raise
        try:
            return HubClient(node, url, None).redeem(invitation.secret), None
        except HubUnreachable as second:
            raise HubUnreachable(url, f"{NOT_THE_HUB} {second.cause}", second.code) from None


def leave(node: Node, by: str) -> bool:
    """Become its own hub again, with the model that it serves. False if the hub was not told."""
    hub = HubClient.of(node)
    with node.transaction(by) as session:
        state, own = Membership.locked(session), members.own_site(session)
        if not (url := state.hub_url):
            raise Conflict("not_member", "This node has not joined a hub.")
        audit.record(session, Topic.MEMBERSHIP, "left", state.hub_url)
        _forget_hub(session, state)
        state.hub_url = state.hub_certificate = None
        state.site_name, state.site_credential = own.name, new_secret("pfs_")
        state.timeline, own.credential_hash = None, hashed(state.site_credential)
    return _resign(node, hub, url)


def _resign(node: Node, hub: HubClient, url: str | None) -> bool:
    """Last, so that the work here has stopped however long the hub takes to answer."""
    try:
        hub.resign()
    except Problem as failure:
        if failure.code != "unauthenticated":  # Or else it had been revoked already.
            with node.transaction() as session:
                Membership.locked(session).untold_hub = url
            return False
    return True


def _forget_hub(session: Session, state: Membership) -> None:
    leases.cancel(session, Slot.SITE)
    for report in [] if state.is_hub else training.rounds(session):
        kept = report.cut_short("This hospital left the hub meanwhile.").model_dump(mode="json")
        session.add(ArchivedRound(hub_url=state.hub_url, report=kept))
    session.execute(delete(MirroredRound))
    state.bookmark = None
    session.execute(delete(MemberKey))
    consent, serving = Consent.of(session), ServingState.of(session)
    state.hub_error = state.untold_hub = consent.joined_run = consent.left_run = None
    state.is_revoked = consent.allow_unmasked = False
    serving.promoted_version_id = serving.served_version_id
    if not state.is_hub:
        consent.automatic = False  # The consent applied to the old federation only.
