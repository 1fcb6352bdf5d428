from fastapi import Request, Response

from app.core.errors import found
from app.core.fields import HexId
from app.models import networks, pinning
from app.models.tables import StoredVersion
from app.operations import training
from app.operations.lineage import Lineage
from app.web.dependencies import Db, ThisNode
from app.web.guards import admins
from app.web.paging import PageNumber, page_of
from app.web.rendering import render
from app.web.routers import page_router
from ml.evaluation import criteria

managing = page_router(admins)


@managing.get("/models")
def models_page(request: Request, session: Db, node: ThisNode, page: PageNumber = 1) -> Response:
    lineage = Lineage(session, node)
    shown = page_of(lineage.newest_first(), page)
    return render(
        request,
        session,
        "models.html",
        stories=lineage.stories(shown.rows),
        page=shown,
        predecessor=pinning.predecessor(session, node),
        criteria=criteria,
    )


@managing.get("/models/{version_id}")
def version_page(
    version_id: HexId, request: Request, session: Db, node: ThisNode, page: PageNumber = 1
) -> Response:
    lineage = Lineage(session, node)
    story = found(next(iter(lineage.stories([version_id])), None), "model version")
    shown = page_of(lineage.line_of(version_id), page)
    stored = session.get(StoredVersion, version_id)
    return render(
        request,
        session,
        "version.html",
        story=story,
        can_start=training.can_start_from(session, node, version_id),
        line=lineage.stories(shown.rows),
        page=shown,
        version=stored and stored.version,
        precision=stored and networks.precision_of(node, stored.version),
    )
