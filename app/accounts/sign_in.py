"""Checking passwords, at a limited rate, and the browser sessions that follow."""

import hmac
import math
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.accounts import users
from app.accounts.roles import Caller, Role
from app.accounts.tables import BrowserSession, SignInAttempt, User
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.credentials import hashed, new_secret
from app.core.database import act_as, now
from app.core.errors import Forbidden, Problem, Throttled, Unauthenticated
from app.core.lock import take_lock
from app.core.node import Node

SESSION_LIFETIME = timedelta(hours=12)
THROTTLE_WINDOW = timedelta(minutes=10)
# Lowest for the pair, so that one stranger cannot lock a colleague out from another desk.
FAILURES_PER_NAME_AND_ADDRESS = 5
FAILURES_PER_NAME = 20
FAILURES_PER_ADDRESS = 50


def check_password(node: Node, name: str, password: str, address: str) -> User:
    name_hash = hashed(name.casefold())
    same_name, same_address = SignInAttempt.name_hash == name_hash, SignInAttempt.address == address
    limits = [
        (same_name & same_address, FAILURES_PER_NAME_AND_ADDRESS),
        (same_name, FAILURES_PER_NAME),
        (same_address, FAILURES_PER_ADDRESS),
    ]
    # Recorded as failed before it is checked, so that guesses made at once all count.
    with node.transaction() as session:
        take_lock(session)
        session.execute(delete(SignInAttempt).where(SignInAttempt.at < now() - THROTTLE_WINDOW))
        for alike, limit in limits:
            newest_first = select(SignInAttempt.at).where(alike).order_by(SignInAttempt.at.desc())
            if blocking := session.scalar(newest_first.offset(limit - 1).limit(1)):
                raise _throttled(blocking + THROTTLE_WINDOW - now())
        session.add(SignInAttempt(name_hash=name_hash, address=address))
        user = users.by_name(session, name)

    stored = user.password_hash if user else None
    matches = users.passwords.verify(password, stored or node.service(_decoy_hash))
    if user is None or user.disabled or not matches:
        with node.transaction("nobody") as session:
            # Only a known name: people sometimes type their password into that field.
            known = user.name if user else ""
            audit.record(session, Topic.SIGN_IN, "failed to sign in", known, {"from": address})
        raise Unauthenticated("wrong_password", "The name or the password is wrong.")
    with node.transaction() as session:
        session.execute(delete(SignInAttempt).where(same_name, same_address))
    if node.settings.oidc_issuer and user.role != Role.ADMIN:
        detail = "This hospital uses single sign-on. Only a local admin may use a password."
        raise Forbidden("sign_on_required", detail)
    return user


def _decoy_hash(_node: Node) -> str:
    """Makes an unknown name take as long to refuse as a known one."""
    return users.passwords.hash(new_secret())


def _throttled(wait: timedelta) -> Problem:
    seconds = max(math.ceil(wait.total_seconds()), 1)
    detail = f"Too many failed attempts. Try again in {math.ceil(seconds / 60)} min."
    return Throttled("throttled", detail, retry_seconds=seconds)


def start_session(session: Session, user: User, address: str) -> str:
    act_as(session, user.caller.actor)
    detail = {"from": address, "with": user.issuer or "password"}
    audit.record(session, Topic.SIGN_IN, "signed in", user.name, detail)
    session.execute(update(User).filter_by(id=user.id).values(signed_in_at=now()))
    session.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
    secret = new_secret()
    expires_at = now() + SESSION_LIFETIME
    session.add(BrowserSession(secret_hash=hashed(secret), user_id=user.id, expires_at=expires_at))
    return secret


def end_session(session: Session, secret: str) -> None:
    audit.record(session, Topic.SIGN_IN, "signed out")
    session.execute(delete(BrowserSession).where(BrowserSession.secret_hash == hashed(secret)))


def caller_of(session: Session, secret: str) -> Caller | None:
    user = session.scalar(
        select(User)
        .join(BrowserSession)
        .where(BrowserSession.secret_hash == hashed(secret), BrowserSession.expires_at > now())
        .where(~User.disabled)
    )
    return user.caller if user else None


def csrf_token(secret: str) -> str:
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
