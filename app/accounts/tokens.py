"""API tokens for programs."""

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.accounts.schemas import IssuedToken, NewToken
from app.accounts.tables import ApiToken
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.credentials import hashed, new_secret
from app.core.database import now
from app.core.errors import found

_VALID = select(ApiToken.name, ApiToken.role).filter_by(
    secret_hash=bindparam("hash"), revoked_at=None
)


def issue(session: Session, new: NewToken) -> IssuedToken:
    secret = new_secret("pft_")
    token = ApiToken(name=new.name, role=new.role, secret_hash=hashed(secret))
    session.add(token)
    session.flush()
    audit.record(session, Topic.ACCESS, "issued token", new.name, {"role": new.role})
    return IssuedToken(id=token.id, token=secret)


def revoke(session: Session, token_id: int) -> None:
    token = found(session.get(ApiToken, token_id), "token")
    audit.record(session, Topic.ACCESS, "revoked token", token.name)
    token.revoked_at = token.revoked_at or now()


def newest_first(session: Session) -> list[ApiToken]:
    return list(session.scalars(select(ApiToken).order_by(ApiToken.id.desc())))


def caller_of(session: Session, secret: str) -> Caller | None:
    token = session.connection().execute(_VALID, {"hash": hashed(secret)}).first()
    return Caller(token.name, token.role) if token else None
