import json
from datetime import datetime
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from sqlalchemy import select

from app.audit import verifying
from app.audit.tables import Entry, Topic
from app.audit.verifying import Verification
from app.core.database import Json
from app.core.fields import Digest, Number, Words
from app.web.dependencies import Db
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
        return cls.model_validate(stored | {"detail": json.loads(entry.detail)})


class Selection(BaseModel):
    topic: Topic | None = None
    actor: Words | None = None
    subject: Words | None = Field(default=None, description="Such as a study's id.")
    before: Number | None = Field(default=None, description="An entry's number, to page by.")
    limit: int = Field(default=50, ge=1, le=500)


@api.get("")
def list_entries(selection: Annotated[Selection, Query()], session: Db) -> list[EntryOut]:
    """Newest first."""
    alike = selection.model_dump(include={"topic", "actor", "subject"}, exclude_none=True)
    entries = select(Entry).filter_by(**alike).order_by(Entry.number.desc())
    if selection.before:
        entries = entries.where(Entry.number < selection.before)
    return [EntryOut.of(entry) for entry in session.scalars(entries.limit(selection.limit))]


@api.post("/verification")
def verify_log(session: Db, head: Digest | None = None) -> Verification:
    """Check the whole chain and, if `head` is given, that this earlier hash is still in it."""
    return verifying.verify(session, head)


@pages.get("/audit")
def audit_page(selection: Annotated[Selection, Query()], request: Request, session: Db) -> Response:
    entries = list_entries(selection, session)
    return render(request, session, "audit.html", entries=entries, selection=selection)
