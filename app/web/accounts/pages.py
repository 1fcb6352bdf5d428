import re

from fastapi import Request, Response
from sqlalchemy.orm import Session

from app.accounts import tokens, users
from app.web import guards
from app.web.dependencies import Db, TheCaller
from app.web.rendering import render
from app.web.routers import page_router

entering = page_router(guards.anyone)
own_account = page_router(guards.people)
managing = page_router(guards.admins)

_OWN_PAGE = re.compile(r"(/[a-z0-9-]+)+")


@entering.get("/sign-in")
def sign_in_page(request: Request, session: Db, next: str = "/") -> Response:
    return sign_in_form(request, session, next)


def sign_in_form(request: Request, session: Session, next: str, failure: str = "") -> Response:
    shown = {"next": own_page(next), "has_admin": users.has_admin(session), "failure": failure}
    return render(request, session, "sign_in.html", **shown)


def own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else "/"


@entering.get("/setup")
def setup_page(request: Request, session: Db, code: str = "") -> Response:
    users.check_setup_code(session, code)
    return render(request, session, "setup.html", code=code)


@own_account.get("/account")
def account_page(request: Request, session: Db, caller: TheCaller) -> Response:
    return render(request, session, "account.html", user=users.by_name(session, caller.name))


@managing.get("/access")
def access_page(request: Request, session: Db) -> Response:
    people, programs = users.everyone(session), tokens.newest_first(session)
    return render(request, session, "access.html", users=people, tokens=programs)
