"""The patient's id travels in a body, so that it stays out of URLs and logs."""

from fastapi import Request, Response
from pydantic import Field

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.fields import HexId
from app.operations import erasing, retention
from app.operations.erasing import ErasurePlan, Patient
from app.studies import erasures
from app.studies.erasures import ErasureList
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.downloads import attachment
from app.web.guards import admins
from app.web.rendering import render
from app.web.routers import api_router, page_router

api = api_router(admins, prefix="/api/erasures", tags=["Patients"])
pages = page_router(admins)


class ErasureRequest(Patient):
    studies: list[HexId] | None = Field(
        default=None, description="Those of the preview. If another has come, the answer is 409."
    )


@api.post("/preview")
def preview_erasure(named: Patient, node: ThisNode, caller: TheCaller) -> ErasurePlan:
    """What erasing this patient would remove. It removes nothing."""
    return erasing.plan(node, named, caller.actor)


@api.post("")
def erase_patient(asked: ErasureRequest, node: ThisNode, caller: TheCaller) -> ErasurePlan:
    """Remove every study, file and cached copy of exactly this patient, for good."""
    return erasing.erase(node, asked, caller.actor, asked.studies)


@api.get("")
def list_erasures(session: Db, node: ThisNode, response: Response) -> ErasureList:
    """Keyed hashes of the erased patients' ids, for `pneumofed restore --erasures`."""
    audit.record(session, Topic.VIEW, "exported", "erasures")
    response.headers.update(attachment(node.erasures.name))
    return erasures.whole_list(session, node)


@pages.get("/patients")
def patients_page(request: Request, session: Db, node: ThisNode) -> Response:
    days, outlook = node.settings.retention_days, retention.outlook(node)
    return render(request, session, "patients.html", retention_days=days, outlook=outlook)
