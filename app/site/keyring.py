"""The other members' signing keys: pinned at first sight, and confirmed by telephone."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.errors import Conflict
from app.protocol import signing
from app.site.tables import MemberKey, Membership

_CONFIRM = "Its admin must confirm the members' fingerprint."
_NOT_OWN_KEY = "The hub does not list this hospital with its true signing key."


def listed(session: Session) -> list[MemberKey]:
    present = select(MemberKey).where(MemberKey.listed.is_not(None))
    return list(session.scalars(present.order_by(MemberKey.name)))


def fingerprint(session: Session) -> str:
    return signing.fingerprint({each.name: str(each.listed) for each in listed(session)})


def take_listing(session: Session, keys: Mapping[str, str]) -> None:
    """A pin outlasts its membership, so that leaving and returning cannot change a key."""
    known = {each.name: each for each in session.scalars(select(MemberKey))}
    confirmed = {each.pinned for each in known.values() if each.confirmed} | {own_key(session)}
    for name, each in known.items():
        if keys.get(name) not in (None, each.pinned, each.listed):
            audit.record(session, Topic.MEMBERSHIP, "refused the changed key of", name)
        each.listed = keys.get(name)
    for name in keys.keys() - known.keys():
        key = keys[name]
        session.add(MemberKey(name=name, pinned=key, listed=key, confirmed=key in confirmed))


def confirm(session: Session, heard: str) -> None:
    """`heard` is what the other hospitals' admins read out. It also accepts a changed key."""
    state, own = Membership.locked(session), fingerprint(session)
    if "".join(filter(str.isalnum, heard)).upper() != own.replace(" ", ""):
        detail = f"That is not the fingerprint that this node has, which is {own}."
        raise Conflict("other_fingerprint", f"{detail} If it was read rightly, do not train.")
    if not _is_listed_truly(session, state):
        raise Conflict("other_fingerprint", _NOT_OWN_KEY)
    for each in listed(session):
        each.pinned, each.confirmed = str(each.listed), True
    audit.record(session, Topic.MEMBERSHIP, "confirmed the members", own)


def objection(session: Session, must_be_confirmed: bool) -> str | None:
    members = listed(session)
    if not _is_listed_truly(session, Membership.of(session)):
        return _NOT_OWN_KEY
    if changed := [each.name for each in members if each.has_changed]:
        return f"The signing key of {' and '.join(changed)} has changed. {_CONFIRM}"
    if must_be_confirmed and (new := [each.name for each in members if not each.confirmed]):
        return (
            f"It trains only with confirmed members, and not with {' and '.join(new)}. {_CONFIRM}"
        )
    return None


def trusted(session: Session, must_be_confirmed: bool) -> set[str]:
    unchanged = (each for each in listed(session) if not each.has_changed)
    return {each.pinned for each in unchanged if each.confirmed or not must_be_confirmed}


def own_key(session: Session) -> str:
    return signing.public_key(Membership.of(session).signing_key)


def _is_listed_truly(session: Session, state: Membership) -> bool:
    """Equal fingerprints vouch for every key only because each hospital checks its own."""
    own = state.site_name, own_key(session)
    return state.is_hub or own in ((each.name, each.listed) for each in listed(session))
