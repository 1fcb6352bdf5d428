"""People's accounts, from the first admin on."""

from pwdlib import PasswordHash
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.accounts import tokens
from app.accounts.roles import Role
from app.accounts.schemas import FirstAdmin, NewUser, UserChange
from app.accounts.tables import BrowserSession, SetupLink, SignInAttempt, User
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.credentials import hashed, new_secret
from app.core.errors import Conflict, Forbidden, found
from app.core.lock import take_lock

passwords = PasswordHash.recommended()


def by_name(session: Session, name: str) -> User | None:
    return session.scalar(select(User).where(User.folded_name == name.casefold()))


def everyone(session: Session) -> list[User]:
    return list(session.scalars(select(User).order_by(User.folded_name)))


def has_admin(session: Session) -> bool:
    """A local one, who can sign in while the identity provider is down."""
    admins = select(User.id).filter_by(role=Role.ADMIN, disabled=False, issuer=None)
    return session.scalar(admins.limit(1)) is not None


def create(session: Session, new: NewUser) -> User:
    password_hash = passwords.hash(new.password)
    take_lock(session)
    if by_name(session, new.name):
        raise Conflict("name_taken", f"There is already a user named {new.name}.")
    user = User(
        name=new.name, folded_name=new.name.casefold(), role=new.role, password_hash=password_hash
    )
    session.add(user)
    session.flush()
    audit.record(session, Topic.ACCESS, "created user", new.name, {"role": new.role})
    return user


def change(session: Session, user_id: int, changes: UserChange) -> User:
    """Disabling a user or changing their password signs them out everywhere."""
    password_hash = changes.password and passwords.hash(changes.password)
    take_lock(session)
    user = found(session.get(User, user_id), "user")
    if user.issuer and (password_hash or changes.role not in (None, user.role)):
        detail = f"The identity provider manages the password and the role of {user.name}."
        raise Conflict("managed_by_provider", detail)
    was_local_admin = user.role == Role.ADMIN and not user.issuer
    user.password_hash = password_hash or user.password_hash
    if changes.disabled is not None:
        user.disabled = changes.disabled
    noted = changes.model_dump(exclude_none=True)
    noted |= {"password": "changed"} if password_hash else {}
    set_role(session, user, changes.role or user.role)
    if was_local_admin and not has_admin(session):
        raise Conflict("last_admin", "This is the only local admin. Make another one first.")
    audit.record(session, Topic.ACCESS, "changed user", user.name, noted)
    if changes.disabled:
        end_access(session, user, "Its maker was disabled.")
    elif password_hash:
        _sign_out(session, user)
    if password_hash or changes.disabled is False:
        session.execute(delete(SignInAttempt).filter_by(name_hash=hashed(user.folded_name)))
    return user


def set_role(session: Session, user: User, role: Role) -> None:
    """A former admin must not stay one through a token."""
    if user.role == Role.ADMIN and role != Role.ADMIN:
        for token in tokens.made_by(session, user):
            if token.role == Role.ADMIN:
                tokens.revoke(session, token.id, "Its maker is no longer an admin.")
    user.role = role


def end_access(session: Session, user: User, why: str) -> None:
    _sign_out(session, user)
    for token in tokens.made_by(session, user):
        tokens.revoke(session, token.id, why)


def _sign_out(session: Session, user: User) -> None:
    session.execute(delete(BrowserSession).filter_by(user_id=user.id))


def new_setup_code(session: Session) -> str | None:
    """The code of a link that creates the first admin. It replaces any earlier one."""
    session.execute(delete(SetupLink))
    if has_admin(session):
        return None
    code = new_secret()
    session.add(SetupLink(secret_hash=hashed(code)))
    return code


def check_setup_code(session: Session, code: str) -> None:
    if has_admin(session) or session.get(SetupLink, hashed(code)) is None:
        raise Forbidden(
            "invalid_link",
            "This link has been used or replaced. Until an admin exists, "
            "each start of the node prints a new one.",
        )


def create_first_admin(session: Session, admin: FirstAdmin) -> User:
    take_lock(session)
    check_setup_code(session, admin.code)
    session.execute(delete(SetupLink))
    return create(session, NewUser(name=admin.name, password=admin.password, role=Role.ADMIN))
