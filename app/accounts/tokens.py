"""API tokens for programs."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import bindparam, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.accounts import names
from app.accounts.roles import Caller, Role
from app.accounts.schemas import IssuedToken, NewToken
from app.accounts.tables import ApiToken, User
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.credentials import hashed, new_secret
from app.core.database import now
from app.core.errors import Forbidden, Unauthenticated, found
from app.core.lock import take_lock
from app.core.node import Node

USE_NOTED_EVERY = timedelta(minutes=1)
"""So that a busy program does not cost a write for each request."""

_UNREVOKED = select(ApiToken.__table__).filter_by(secret_hash=bindparam("hash"), revoked_at=None)


def issue(session: Session, new: NewToken, by: Caller) -> IssuedToken:
    """One that another token makes expires no later than that one."""
    take_lock(session)
    maker = session.get(User, by.user_id) if by.user_id else None
    if maker and by.is_person and (maker.disabled or maker.role != Role.ADMIN):
        raise Forbidden("forbidden", "Your account has been changed meanwhile.")
    asked = now() + timedelta(days=new.days) if new.days else None
    secret, actors = new_secret("pft_"), set(session.scalars(select(ApiToken.actor)))
    token = ApiToken(
        name=new.name,
        actor=names.first_unused(f"token {new.name}", actors.__contains__),
        role=new.role,
        secret_hash=hashed(secret),
        expires_at=min(filter(None, [asked, by.expires_at]), default=None),
        created_by=by.actor,
        user_id=by.user_id,
    )
    session.add(token)
    session.flush()
    detail = {"role": new.role, "as": token.actor}
    detail |= {"expires": token.expires_at.isoformat()} if token.expires_at else {}
    audit.record(session, Topic.ACCESS, "issued token", new.name, detail)
    return IssuedToken(id=token.id, token=secret, expires_at=token.expires_at)


def revoke(session: Session, token_id: int, why: str | None = None) -> None:
    """And those that it made, or revoking a leaked token would not contain the leak."""
    take_lock(session)
    token = found(session.get(ApiToken, token_id), "token")
    if token.revoked_at is None:
        token.revoked_at, detail = now(), {"as": token.actor} | ({"why": why} if why else {})
        audit.record(session, Topic.ACCESS, "revoked token", token.name, detail)
        valid = session.scalars(select(ApiToken).filter_by(revoked_at=None)).all()
        # Tokens from release 0.1.0 can share an actor, and either may then be the maker.
        if all(each.actor != token.actor for each in valid):
            for child in (each for each in valid if each.created_by == token.actor):
                revoke(session, child.id, "The token that made it was revoked.")


def made_by(session: Session, user: User) -> list[ApiToken]:
    """Those that still work."""
    return [e for e in session.scalars(select(ApiToken).filter_by(user_id=user.id)) if e.is_valid]


def newest_first(session: Session) -> list[ApiToken]:
    return list(session.scalars(select(ApiToken).order_by(ApiToken.id.desc())))


def caller_of(node: Node, secret: str) -> Caller | None:
    with node.engine.connect() as connection:
        token = connection.execute(_UNREVOKED, {"hash": hashed(secret)}).first()
    if token is None:
        return None
    if token.expires_at and token.expires_at <= now():
        detail = f"The token expired on {token.expires_at:%Y-%m-%d}. Ask an admin for a new one."
        raise Unauthenticated("unauthenticated", detail)
    if token.last_used_at is None or now() - token.last_used_at > USE_NOTED_EVERY:
        # On a full disk, the metrics that report it must still be readable.
        with suppress(OperationalError), node.transaction() as session:
            session.execute(update(ApiToken).filter_by(id=token.id).values(last_used_at=now()))
    return Caller(token.name, token.role, token.actor, token.user_id, expires_at=token.expires_at)
