"""Filling in the page templates."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy.orm import Session

from app.accounts import sign_in
from app.core.formats import (
    BANDS,
    FINDINGS,
    LEFT_OUT,
    age,
    age_ranges,
    chance,
    counted,
    decimal,
    interval,
    machine,
    percent,
    score,
)
from app.core.node import Node
from app.models.tables import ServingState
from app.site.tables import Membership
from app.web.dependencies import this_node
from app.web.guards import session_secret


def templates(_node: Node) -> Environment:
    loaded = Environment(
        loader=PackageLoader("frontend"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = percent, score, chance, decimal, interval, counted, age, age_ranges, machine
    loaded.filters |= {each.__name__: each for each in filters}
    loaded.globals |= {
        "findings": FINDINGS,
        "bands": BANDS,
        "left_out": LEFT_OUT,
    }
    return loaded


def render(request: Request, session: Session, template: str, **values: Any) -> Response:
    node = this_node(request)
    page = node.service(templates).get_template(template)
    html = page.render(
        path=request.url.path,
        query=dict(request.query_params),
        base_url=str(request.base_url).rstrip("/"),
        visitor=getattr(request.state, "caller", None),
        csrf_token=sign_in.csrf_token(session_secret(request)),
        membership=Membership.of(session),
        serving=ServingState.of(session),
        scope_check=node.settings.scope_check,
        sign_on=node.settings.oidc_issuer,
        **values,
    )
    return HTMLResponse(html)
