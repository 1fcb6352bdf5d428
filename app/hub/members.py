"""The hospitals that belong to this hub, and the invitations that let them in."""

from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core import tls
from app.core.credentials import hashed, new_secret
from app.core.database import act_as, now
from app.core.errors import Conflict, Forbidden, found
from app.core.fields import Input, Name
from app.core.lock import take_lock
from app.core.settings import Settings
from app.hub import history, runs
from app.hub.tables import HubState, Invitation, Site
from app.protocol.invitation import HubUrl, InvitationText, is_loopback
from app.protocol.messages import Admission
from app.protocol.states import STAGE_DURING, WorkState

INVITATION_LIFETIME = timedelta(days=7)


class NewInvitation(Input):
    name: Name = Field(examples=["North Clinic"])
    url: HubUrl = Field(
        description="Where the invited hospital reaches this hub.",
        examples=["https://hub.example.org"],
    )


class IssuedInvitation(BaseModel):
    id: int
    invitation: str = Field(description="Shown this once; the hub keeps only its hash.")
    expires_at: datetime
    warning: str | None


def own_site(session: Session) -> Site:
    return session.scalars(select(Site).where(Site.own)).one()


def sites(session: Session) -> list[Site]:
    return list(session.scalars(select(Site).filter_by(revoked_at=None).order_by(Site.id)))


def by_name(session: Session, name: str) -> Site | None:
    return next((site for site in sites(session) if site.name.casefold() == name.casefold()), None)


def signing_keys(session: Session) -> dict[str, str]:
    keys = session.execute(select(Site.name, Site.signing_key).filter_by(revoked_at=None))
    return {name: key for name, key in keys if key}


def has_members(session: Session) -> bool:
    return len(sites(session)) > 1


def by_credential(session: Session, credential: str) -> Site | None:
    return session.scalar(
        select(Site).filter_by(credential_hash=hashed(credential), revoked_at=None)
    )


def open_invitations(session: Session) -> list[Invitation]:
    unexpired = select(Invitation).where(Invitation.expires_at > now())
    return list(session.scalars(unexpired.order_by(Invitation.id)))


def invitation_for(session: Session, secret: str) -> Invitation | None:
    return session.scalar(select(Invitation).filter_by(secret_hash=hashed(secret)))


def invite(session: Session, settings: Settings, new: NewInvitation) -> IssuedInvitation:
    take_lock(session)
    _check_name_free(session, new.name)
    secret = new_secret()
    invitation = Invitation(
        name=new.name, secret_hash=hashed(secret), expires_at=now() + INVITATION_LIFETIME
    )
    session.add(invitation)
    session.flush()
    audit.record(session, Topic.MEMBERSHIP, "invited", new.name, {"url": str(new.url)})
    is_secure = new.url.scheme == "https"
    certificate = tls.read_certificates(tls.own_anchor(settings)) if is_secure else None
    warning = f"This invitation names {new.url}, which only this machine can reach."
    return IssuedInvitation(
        id=invitation.id,
        invitation=InvitationText(url=new.url, secret=secret, certificate=certificate).encode(),
        expires_at=invitation.expires_at,
        warning=warning if is_loopback(str(new.url)) else None,
    )


def withdraw_invitation(session: Session, invitation_id: int) -> None:
    take_lock(session)
    invitation = found(session.get(Invitation, invitation_id), "invitation")
    session.delete(invitation)
    audit.record(session, Topic.MEMBERSHIP, "withdrew invitation", invitation.name)


def admit(session: Session, secret: str) -> Admission:
    state = HubState.locked(session)
    invitation = invitation_for(session, secret)
    if invitation is None or invitation.expires_at <= now():
        detail = "The invitation has been used or withdrawn, or has expired. Ask for a new one."
        raise Forbidden("invalid_invitation", detail)
    _check_name_free(session, invitation.name)
    credential = new_secret("pfs_")
    session.add(Site(name=invitation.name, credential_hash=hashed(credential)))
    _withdraw_all(session, invitation.name)
    act_as(session, f"site {invitation.name}")
    audit.record(session, Topic.MEMBERSHIP, "joined", invitation.name)
    return Admission(name=invitation.name, credential=credential, timeline=state.timeline)


def rename(session: Session, site_id: int, name: str) -> Site:
    state = HubState.locked(session)
    site = found(session.get(Site, site_id), "site")
    _check_name_free(session, name, renamed=site)
    audit.record(session, Topic.MEMBERSHIP, "renamed", site.name, {"name": name})
    history.rename(session, site, name)
    _withdraw_all(session, site.name)
    site.name, state.fingerprint = name, None
    state.renamings += 1
    return site


def revoke(session: Session, site_id: int, action: str = "revoked") -> None:
    """What the site has delivered to the open round is dropped, unless it is summed already."""
    state = HubState.locked(session)
    site = found(session.get(Site, site_id), "site")
    if site.own:
        raise Conflict("own_site", "The hub cannot revoke its own hospital.")
    if site.revoked_at:
        return
    site.revoked_at, state.fingerprint = now(), None
    _withdraw_all(session, site.name)
    audit.record(session, Topic.MEMBERSHIP, action, site.name)
    if round_ := runs.open_round(session):
        for work in round_.assignments:
            if work.site_id == site.id and work.stage == STAGE_DURING.get(round_.state):
                work.state, work.error = WorkState.CANCELLED, "It is no longer a member."


def _check_name_free(session: Session, name: str, renamed: Site | None = None) -> None:
    if by_name(session, name) not in (None, renamed):
        raise Conflict("name_taken", f"A hospital named {name} is a member already.")


def _withdraw_all(session: Session, name: str) -> None:
    """A spare invitation would let the hospital back in after it had been revoked."""
    for invitation in session.scalars(select(Invitation)).all():
        if invitation.name.casefold() == name.casefold():
            session.delete(invitation)
