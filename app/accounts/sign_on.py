"""Single sign-on: the account and the role of a person whom the identity provider vouches for."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts import names, users
from app.accounts.roles import Role
from app.accounts.tables import User
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import Json
from app.core.errors import Forbidden
from app.core.fields import displayable
from app.core.lock import take_lock
from app.core.node import Node
from app.core.settings import Settings

PROVIDER = "identity provider"
_NAME_CLAIMS = ("preferred_username", "upn", "email", "name", "sub")


def admit(node: Node, claims: Json, address: str) -> User:
    """The person is known by issuer and subject alone, since names and addresses get reused."""
    groups = _groups(claims, node.settings.oidc_groups_claim)
    role = _role(node.settings, groups or [])
    with node.transaction(PROVIDER) as session:
        take_lock(session)
        user = session.scalar(select(User).filter_by(issuer=claims["iss"], subject=claims["sub"]))
        if role and not (user and user.disabled):
            return _update(session, user or _create(session, claims, role), claims, role)
        if user and user.disabled:
            why = "An admin has disabled your account on this node."
        else:
            why = "You are in none of the groups that may use this node."
            if groups is None:  # Providers leave out an empty list, too.
                why += f" The identity provider sent no “{node.settings.oidc_groups_claim}” claim."
            if user:
                users.end_access(session, user, "Its maker has left the groups for this node.")
        name, detail = user.name if user else _name(claims), {"from": address, "why": why}
        audit.record(session, Topic.SIGN_IN, "refused to sign in", name, detail)
    raise Forbidden("no_role", f"{why} Ask your IT department.")


def _groups(claims: Json, claim: str) -> list[str] | None:
    """The claim may be nested, as `realm_access.roles` is, and a lone group may come as text."""
    found: object = claims
    for key in [claim] if claim in claims else claim.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    if found is None:
        return None
    return [str(each) for each in found] if isinstance(found, list) else [str(found)]


def _role(settings: Settings, groups: list[str]) -> Role | None:
    granting = {
        Role.ADMIN: settings.oidc_admin_groups,
        Role.RADIOLOGIST: settings.oidc_radiologist_groups,
    }
    return next((role for role, named in granting.items() if set(named) & set(groups)), None)


def _name(claims: Json) -> str:
    given = (displayable(str(claims.get(claim) or ""), 72).strip() for claim in _NAME_CLAIMS)
    return next(filter(None, given), "unnamed")


def _create(session: Session, claims: Json, role: Role) -> User:
    name = names.first_unused(_name(claims), lambda each: users.by_name(session, each))
    user = User(name=name, folded_name=name.casefold(), role=role, password_hash="")
    user.issuer, user.subject = claims["iss"], claims["sub"]
    session.add(user)
    session.flush()
    detail = {"role": role, "issuer": user.issuer, "subject": user.subject}
    audit.record(session, Topic.ACCESS, "created user", name, detail)
    return user


def _update(session: Session, user: User, claims: Json, role: Role) -> User:
    user.display_name = displayable(str(claims.get("name") or _name(claims)), 80)
    if role != user.role:
        audit.record(session, Topic.ACCESS, "changed user", user.name, {"role": role})
        users.set_role(session, user, role)
    return user
