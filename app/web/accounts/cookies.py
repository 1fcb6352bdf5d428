"""What a browser keeps of a sign-in."""

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.accounts import sign_in
from app.accounts.tables import User
from app.web.guards import cookie_name

_YEAR = 365 * 24 * 3600


def start_session(request: Request, response: Response, session: Session, user: User) -> None:
    secret = sign_in.start_session(session, user, address_of(request))
    keep(request, response, cookie_name(request), secret)
    if user.issuer:
        response.delete_cookie(_signed_out(request))


def end_session(request: Request, response: Response) -> None:
    """The provider may still know this browser, and would let the next person in as this one."""
    response.delete_cookie(cookie_name(request))
    keep(request, response, _signed_out(request), "yes", _YEAR)


def has_signed_out(request: Request) -> bool:
    return _signed_out(request) in request.cookies


def keep(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    secure = request.url.scheme == "https"
    response.set_cookie(name, value, seconds, httponly=True, samesite="lax", secure=secure)


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _signed_out(request: Request) -> str:
    return f"{cookie_name(request)}_signed_out"
