"""Refusing form fields and query parameters that a route would silently pass over.

`age=12` in place of `age_years=12` must not get the score that a film of unknown age gets.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, get_origin

from fastapi import Request, params
from fastapi.routing import APIRoute

from app.core.errors import InvalidInput
from app.core.fields import displayable
from app.web.errors import HttpProblem


async def refuse_unknown_fields(request: Request, route: APIRoute) -> None:
    fields = route.dependant.body_params
    if fields and isinstance(fields[0].field_info, params.Form):
        _check(request.query_params, [], "It is no query parameter. Send it as a form field.")
        known = ", ".join(field.alias for field in fields)
        try:
            sent = [name for name, _value in (await request.form()).multi_items()]
        except (ValueError, LookupError):
            raise HttpProblem(400, "invalid_request", "The form is malformed.") from None
        _check(sent, fields, f"There is no such field. This route takes {known}.")


def _check(sent: Iterable[str], fields: Sequence[Any], advice: str) -> None:
    repeatable = {field.alias: get_origin(field.field_info.annotation) is list for field in fields}
    for name, times in Counter(sent).items():
        if name not in repeatable:
            raise InvalidInput("invalid_request", f"{displayable(name, 80)}: {advice}")
        if times > 1 and not repeatable[name]:
            raise InvalidInput("invalid_request", f"{name}: It was sent {times} times.")
