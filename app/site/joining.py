"""Joining another hospital's hub, and leaving it."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.credentials import hashed, new_secret
from app.federation import members, runs
from app.federation.invitation import InvitationText
from app.federation.messages import Membership
from app.federation.states import RoundState
from app.federation.tables import Invitation
from app.jobs import leases
from app.jobs.tables import Slot
from app.node import Node
from app.node_state import NodeState, lock_node, new_timeline, node_state
from app.problems import Problem
from app.site.client import HubClient, HubUnreachable
from app.site.tables import MirroredRound

NOT_THE_HUB = "it did not show the invitation's certificate, and"


def join(node: Node, text: str, by: str) -> NodeState:
    """The node keeps its studies and its own rounds, and its model until the hub's passes here."""
    invitation = InvitationText.decode(text)
    with node.transaction() as session:
        if members.invitation_for(session, invitation.secret):
            detail = "This node made that invitation. Use it at the invited hospital."
            raise Problem(409, "own_invitation", detail)
        if members.has_members(session):
            raise Problem(409, "has_members", "A hub that has members cannot join another.")
        is_member = not node_state(session).is_hub

    membership, certificate = _redeem(node, invitation)
    if is_member:
        _resign(node)

    with node.transaction(by) as session:
        state = lock_node(session)
        if round_ := runs.open_round(session):
            runs.abandon(session, round_, RoundState.CANCELLED, "This node joined another hub.")
        session.execute(delete(Invitation))
        _forget_hub(session, state)
        state.hub_url, state.hub_certificate = str(invitation.url).rstrip("/"), certificate
        state.site_name, state.site_credential = membership.name, membership.credential
        state.timeline = membership.timeline
        audit.record(session, Topic.MEMBERSHIP, "joined", state.hub_url, {"as": membership.name})
        return state


def _redeem(node: Node, invitation: InvitationText) -> tuple[Membership, str | None]:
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
    with node.transaction() as session:
        if node_state(session).is_hub:
            raise Problem(409, "not_member", "This node has not joined a hub.")
    told = _resign(node)

    with node.transaction(by) as session:
        state, own = lock_node(session), members.own_site(session)
        audit.record(session, Topic.MEMBERSHIP, "left", state.hub_url)
        _forget_hub(session, state)
        state.hub_url = state.hub_certificate = None
        state.site_name, state.site_credential = own.name, new_secret("pfs_")
        state.timeline, own.credential_hash = new_timeline(), hashed(state.site_credential)
    return told


def _resign(node: Node) -> bool:
    try:
        HubClient.of(node).resign()
    except Problem as failure:
        return failure.code == "unauthenticated"  # It had been revoked already.
    return True


def _forget_hub(session: Session, state: NodeState) -> None:
    leases.cancel(session, Slot.SITE)
    session.execute(delete(MirroredRound))
    state.hub_error = state.joined_run = state.left_run = None
    state.promoted_version_id = state.served_version_id
    if not state.is_hub:
        state.automatic = False  # It was agreed with that federation, not with the next.
