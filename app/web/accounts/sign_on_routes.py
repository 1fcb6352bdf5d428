"""The browser's way to the identity provider, and back."""

import re

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from app.accounts import sign_on
from app.core.credentials import new_secret
from app.core.database import Json
from app.core.errors import Forbidden, NotFound, Problem
from app.web import guards
from app.web.accounts import cookies
from app.web.accounts.pages import own_page, sign_in_form
from app.web.dependencies import ThisNode, this_node
from app.web.errors import status_of
from app.web.routers import page_router

entering = page_router(guards.anyone)

ATTEMPT_SECONDS = 600
EXPIRED = "This sign-on has expired, was used already, or began in another browser. Try again."


@entering.get("/sign-on")
async def begin(request: Request, node: ThisNode, next: str = "/") -> Response:
    if not node.settings.oidc_issuer:
        raise NotFound("Single sign-on is not set up on this node.")
    from app.accounts import identity_provider  # Authlib is slow to load.

    attempt = identity_provider.Attempt(new_secret(), str(request.url_for("come_back")))
    try:
        must_log_in = cookies.has_signed_out(request)
        url = await identity_provider.authorization_url(node.settings, attempt, must_log_in)
    except Problem as problem:
        return await run_in_threadpool(_failed, request, problem, next)
    response, kept = RedirectResponse(url, 303), f"{attempt.secret}:{own_page(next)}"
    cookies.keep(request, response, _cookie(request, attempt.state), kept, ATTEMPT_SECONDS)
    return response


@entering.get("/sign-on/callback")
async def come_back(
    request: Request,
    node: ThisNode,
    state: str = "",
    code: str = "",
    error: str = "no code came back",
    error_description: str = "",
) -> Response:
    cookie = _cookie(request, state)
    secret, _, destination = request.cookies.get(cookie, "").partition(":")
    if not secret or not node.settings.oidc_issuer:
        if await run_in_threadpool(guards.signed_in, request):  # By the Back button, say.
            return RedirectResponse("/", 303)
        return await run_in_threadpool(_failed, request, Forbidden("csrf", EXPIRED), "/")
    from app.accounts import identity_provider

    attempt = identity_provider.Attempt(secret, str(request.url_for("come_back")))
    try:
        if not code:
            raise identity_provider.refusal(f"{error}: {error_description}")
        claims = await identity_provider.claims_for(node.settings, attempt, code)
        response = await run_in_threadpool(_enter, request, claims, destination)
    except Problem as problem:
        response = await run_in_threadpool(_failed, request, problem, destination)
    response.delete_cookie(cookie)
    return response


def _cookie(request: Request, state: str) -> str:
    """One for each attempt, since several tabs may be signing on."""
    return f"{guards.cookie_name(request)}_{re.sub('[^0-9a-f]', '', state)}"


def _enter(request: Request, claims: Json, destination: str) -> Response:
    node, response = this_node(request), RedirectResponse(own_page(destination), 303)
    user = sign_on.admit(node, claims, cookies.address_of(request))
    with node.transaction() as session:
        cookies.start_session(request, response, session, user)
    return response


def _failed(request: Request, problem: Problem, destination: str) -> Response:
    with this_node(request).transaction() as session:
        page = sign_in_form(request, session, destination, problem.detail)
    page.status_code = status_of(problem)
    if problem.code == "no_role":  # So that the next try can be under another account.
        cookies.end_session(request, page)
    return page
