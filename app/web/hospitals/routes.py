"""What the hub's admins call."""

from datetime import datetime

from pydantic import BaseModel

from app.core.fields import Input, Name, Number
from app.hub import members
from app.hub.members import IssuedInvitation, NewInvitation
from app.operations import membership
from app.web.dependencies import Db, ThisNode
from app.web.guards import admins
from app.web.routers import api_router

managing = api_router(admins, prefix="/api", tags=["Hospitals"])


class SiteOut(BaseModel, from_attributes=True):
    id: int
    name: str
    own: bool
    joined_at: datetime
    seen_at: datetime | None
    can_train: bool
    can_validate: bool
    automatic: bool


class SiteChange(Input):
    name: Name


class InvitationOut(BaseModel, from_attributes=True):
    id: int
    name: str
    expires_at: datetime


@managing.get("/sites")
def list_sites(session: Db) -> list[SiteOut]:
    return [SiteOut.model_validate(site) for site in members.sites(session)]


@managing.patch("/sites/{site_id}", status_code=204)
def rename_site(site_id: Number, change: SiteChange, session: Db) -> None:
    membership.rename(session, site_id, change.name)


@managing.delete("/sites/{site_id}", status_code=204)
def revoke_site(site_id: Number, session: Db) -> None:
    members.revoke(session, site_id)


@managing.get("/invitations")
def list_invitations(session: Db) -> list[InvitationOut]:
    return [InvitationOut.model_validate(row) for row in members.open_invitations(session)]


@managing.post("/invitations", status_code=201)
def invite(new: NewInvitation, session: Db, node: ThisNode) -> IssuedInvitation:
    """A one-use invitation, valid for seven days."""
    return membership.invite(session, node, new)


@managing.delete("/invitations/{invitation_id}", status_code=204)
def withdraw_invitation(invitation_id: Number, session: Db) -> None:
    members.withdraw_invitation(session, invitation_id)
