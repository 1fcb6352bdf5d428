"""Who may call a route."""

import hmac
from collections.abc import Callable
from importlib.metadata import version

from fastapi import Request

from app.accounts import sign_in, tokens
from app.accounts.roles import Caller, Role
from app.core.errors import Conflict, Forbidden, Unauthenticated
from app.core.fields import displayable
from app.hub import members
from app.protocol.messages import PROTOCOL, PROTOCOL_HEADER
from app.web.dependencies import this_node

Guard = Callable[[Request], None]

_SAFE_METHODS = ("GET", "HEAD")


def anyone(request: Request) -> None:
    """Open, but not to another web site acting through a visitor's browser."""
    origin = request.headers.get("Sec-Fetch-Site", "same-origin")
    if request.method not in _SAFE_METHODS and origin != "same-origin":
        raise Forbidden("csrf", "The request came from another web site.")


def _identify(request: Request, *roles: Role) -> None:
    token = _bearer_token(request)
    caller = tokens.caller_of(this_node(request), token) if token else signed_in(request)
    if caller is None:
        raise Unauthenticated("unauthenticated", "Sign in, or send a valid API token.")
    if not token and request.method not in _SAFE_METHODS:
        expected = sign_in.csrf_token(session_secret(request))
        if not hmac.compare_digest(
            request.headers.get("X-CSRF-Token", "").encode(), expected.encode()
        ):
            raise Forbidden("csrf", "This page is out of date. Reload it and try again.")
    request.state.caller = caller
    if caller.role not in roles:
        raise Forbidden("forbidden", f"This needs the {' or '.join(roles)} role.")
    request.state.actor = caller.actor


def signed_in(request: Request) -> Caller | None:
    with this_node(request).transaction() as session:
        return sign_in.caller_of(session, session_secret(request))


def senders(request: Request) -> None:
    """Anyone who may send films."""
    _identify(request, Role.PREDICT, Role.RADIOLOGIST, Role.ADMIN)


def readers(request: Request) -> None:
    """Radiologists and admins, signed in or by token."""
    _identify(request, Role.RADIOLOGIST, Role.ADMIN)


def admins(request: Request) -> None:
    _identify(request, Role.ADMIN)


def monitors(request: Request) -> None:
    _identify(request, Role.METRICS, Role.ADMIN)


def people(request: Request) -> None:
    readers(request)
    if not request.state.caller.is_person:
        raise Forbidden("forbidden", "This is for signed-in people, not for tokens.")


def sites(request: Request) -> None:
    with this_node(request).transaction() as session:
        site = members.by_credential(session, _bearer_token(request))
    if site is None:
        raise Unauthenticated(
            "unauthenticated", "The hub does not know this site, or has revoked it."
        )
    _check_protocol(request)
    request.state.site, request.state.actor = site, f"site {site.name}"


def invited(request: Request) -> None:
    """A site with no credential yet. The route checks its invitation."""
    anyone(request)
    _check_protocol(request)


def _check_protocol(request: Request) -> None:
    if (spoken := request.headers.get(PROTOCOL_HEADER, "none")) != PROTOCOL:
        detail = (
            f"The site speaks protocol {displayable(spoken, 20)}, and the hub speaks {PROTOCOL}. "
            f"Run the same release at both; the hub's is {version('pneumofed')}."
        )
        raise Conflict("version_mismatch", detail)


def _bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, so two nodes on one host need different names."""
    return f"pneumofed_{this_node(request).id}"


def session_secret(request: Request) -> str:
    return request.cookies.get(cookie_name(request), "")
