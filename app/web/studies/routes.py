from typing import Annotated

from fastapi import Query, Response

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.fields import Count, HexId
from app.pacs import reporting
from app.studies import archive, changes, export, labelling, matching, overruling
from app.studies.changes import Changes
from app.studies.tables import Image
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.downloads import CSV, csv_file
from app.web.guards import admins, readers
from app.web.routers import api_router
from app.web.studies.parameters import ImageId, TheWorklist
from app.web.studies.schemas import NewLabel, StudyOut, StudyPage

viewing = api_router(readers, prefix="/api/studies", tags=["Studies"])
managing = api_router(admins, prefix="/api/studies", tags=["Studies"])
following = api_router(readers, prefix="/api", tags=["Studies"])


@viewing.get("")
def list_studies(
    session: Db,
    worklist: TheWorklist,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Count = 0,
) -> StudyPage:
    """The worklist: likely pneumonia, then films that were not scored, then the negatives."""
    audit.record_view(session, "viewed", "worklist")
    return StudyPage(total=worklist.total(session), studies=worklist.page(session, limit, offset))


@viewing.get(".csv", response_class=Response, responses=CSV)
def export_studies(session: Db, node: ThisNode, worklist: TheWorklist) -> Response:
    """The whole worklist, with each study's latest prediction and label."""
    audit.record(session, Topic.VIEW, "exported", "worklist")
    return csv_file("studies.csv", export.as_csv(node, worklist))


@viewing.get("/{study_id}")
def get_study(study_id: HexId, session: Db) -> StudyOut:
    return StudyOut.model_validate(archive.view(session, study_id))


@viewing.put("/{study_id}/label")
def label_study(
    study_id: HexId, new: NewLabel, session: Db, caller: TheCaller, node: ThisNode
) -> StudyOut:
    """Confirm or correct the result. The study then joins this hospital's data."""
    matching.match_all(node, Image.study_id == study_id)
    return StudyOut.model_validate(labelling.label(session, study_id, new.label, caller, new.seen))


@viewing.put("/{study_id}/frontal", status_code=204)
def confirm_frontal(
    study_id: HexId, node: ThisNode, caller: TheCaller, image: ImageId = None
) -> None:
    """Overrule "not a frontal chest X-ray". The image is scored, and may then train."""
    overruling.set_frontal(node, study_id, image, True, caller)
    reporting.report_again(node, study_id)


@viewing.delete("/{study_id}/frontal", status_code=204)
def take_back_frontal(
    study_id: HexId, node: ThisNode, caller: TheCaller, image: ImageId = None
) -> None:
    overruling.set_frontal(node, study_id, image, False, caller)
    reporting.report_again(node, study_id)


@managing.delete("/{study_id}", status_code=204)
def delete_study(study_id: HexId, node: ThisNode, caller: TheCaller) -> None:
    """Remove its files, predictions and labels for good, and take it out of training."""
    archive.delete(node, study_id, caller.actor)


@following.get("/changes")
def list_changes(
    session: Db, after: Count = 0, limit: Annotated[int, Query(ge=1, le=500)] = 100
) -> Changes:
    """What has happened to studies since the cursor `after`, oldest first."""
    found = changes.after(session, after, limit)
    if found.changes:
        audit.record_view(session, "viewed", "changes")
    return found
