import json
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Header, Query, Request, Response
from pydantic import BaseModel, Field

from app.audit import log, verifying
from app.audit.tables import Entry, Topic
from app.audit.verifying import Verification
from app.core.database import Json
from app.core.fields import Digest, Number, displayable
from app.operations import audit_search
from app.operations.audit_search import Search, Whom
from app.web.dependencies import Db, ThisNode
from app.web.downloads import CSV, csv_file
from app.web.guards import admins
from app.web.rendering import render
from app.web.routers import api_router, page_router

api = api_router(admins, prefix="/api/audit", tags=["Audit"])
pages = page_router(admins)


class EntryOut(BaseModel):
    number: int
    at: datetime
    actor: str
    topic: Topic
    action: str
    subject: str
    detail: Json
    hash: str

    @classmethod
    def of(cls, entry: Entry) -> "EntryOut":
        stored = {name: getattr(entry, name) for name in cls.model_fields}
        try:
            return cls.model_validate(stored | {"detail": json.loads(entry.detail)})
        except ValueError:  # It has been tampered with, which the page must still be able to show.
            return cls.model_validate(stored | {"detail": {"unreadable": entry.detail}})


class Page(Search):
    before: Number | None = Field(default=None, description="An entry's number, to page by.")
    limit: int = Field(default=50, ge=1, le=500)


def _identifier(what: str) -> Any:
    return Header(max_length=1000, description=f"{what}, percent-encoded. It stays out of logs.")


async def _whom(
    x_patient: Annotated[str, _identifier("A patient's whole id")] = "",
    x_study: Annotated[str, _identifier("A study's id, accession number or UID")] = "",
) -> Whom:
    return Whom(*(displayable(unquote(each), 200).strip() for each in (x_patient, x_study)))


Named = Annotated[Whom, Depends(_whom)]


@api.get("")
def list_entries(page: Annotated[Page, Query()], session: Db, whom: Named) -> list[EntryOut]:
    """Newest first."""
    if whom.patient:
        log.record_view(session, "searched by patient", "audit log")
    entries = audit_search.newest(session, page, whom, page.before, page.limit)
    return [EntryOut.of(entry) for entry in entries]


@api.get(".csv", response_class=Response, responses=CSV)
def export_entries(
    search: Annotated[Search, Query()], session: Db, node: ThisNode, whom: Named
) -> Response:
    """Every entry that matches, oldest first."""
    return csv_file("audit.csv", audit_search.export(session, node, search, whom))


@api.post("/verification")
def verify_log(session: Db, head: Digest | None = None) -> Verification:
    """Check the whole chain and, if `head` is given, that this earlier hash is still in it."""
    return verifying.verify(session, head)


@pages.get("/audit")
def audit_page(
    page: Annotated[Page, Query()], request: Request, session: Db, whom: Named
) -> Response:
    entries = list_entries(page, session, whom)
    return render(request, session, "audit.html", entries=entries, page=page, whom=whom)
