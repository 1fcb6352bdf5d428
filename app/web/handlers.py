"""Every failure becomes a problem document or, on a page, an error page."""

import logging
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.core.errors import InvalidInput, NotFound, Problem, describe_invalid, refused
from app.core.outages import Outage, outage_of
from app.web.dependencies import this_node
from app.web.errors import HttpProblem, ProblemDocument, response_to, status_of
from app.web.rendering import render
from ml.refusals import RefusedImage

log = logging.getLogger(__name__)

_CODES = {405: "method_not_allowed", 413: "too_large"}


def install(app: FastAPI) -> None:
    refusals = Problem, RefusedImage, RequestValidationError, HTTPException, ClientDisconnect
    for kind in (*refusals, OSError, DBAPIError, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    problem = _as_problem(error)
    status = status_of(problem)
    if isinstance(problem, Outage):
        log.warning("A request was refused: %s", problem)
    if status == 500 and isinstance(error, OSError | DBAPIError):  # Uvicorn logs the rest.
        log.error("A request failed", exc_info=error)
    unrouted = status == 404 and "route" not in request.scope
    wants_page = unrouted and "text/html" in request.headers.get("Accept", "")
    if (wants_page or getattr(request.state, "is_page", False)) and problem.code != "database_down":
        if status == 401:
            return RedirectResponse(f"/sign-in?{urlencode({'next': request.url.path})}", 303)
        return await run_in_threadpool(_error_page, request, problem)
    return response_to(problem)


def _error_page(request: Request, problem: Problem) -> Response:
    with this_node(request).transaction() as session:
        page = render(request, session, "error.html", problem=ProblemDocument.of(problem))
    page.status_code = status_of(problem)
    return page


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case RefusedImage():
            return refused(error)
        case RequestValidationError():
            return InvalidInput("invalid_request", describe_invalid(error.errors()))
        case HTTPException(status_code=HTTPStatus.NOT_FOUND):
            return NotFound("There is nothing at this address.")
        case HTTPException():
            code = _CODES.get(error.status_code, "invalid_request")
            refusal = HttpProblem(error.status_code, code, error.detail, error.headers)
            # FastAPI blames the body even when it was the disk that could not hold it.
            return outage_of(error.__cause__ or error) or refusal
        case ClientDisconnect():
            return HttpProblem(400, "invalid_request", "The upload was cut short.")
    if outage := outage_of(error):
        return outage
    return Problem("internal_error", "The node failed. Its log has the details.")
