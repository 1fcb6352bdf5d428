from collections.abc import Iterator

from fastapi import Response
from fastapi.responses import StreamingResponse

from app.web.errors import Responses

CSV: Responses = {200: {"content": {"text/csv": {}}}}


def csv_file(name: str, lines: Iterator[str]) -> Response:
    return StreamingResponse(lines, 200, attachment(name), "text/csv")


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
