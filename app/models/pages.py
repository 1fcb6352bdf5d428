from fastapi import Request, Response

from app.federation import promotion
from app.fields import HexId
from app.models import choosing, criteria, lineage
from app.models.tables import StoredVersion
from app.problems import found
from app.web.dependencies import Db, ThisNode
from app.web.guards import admins
from app.web.rendering import render
from app.web.routers import page_router

managing = page_router(admins)


@managing.get("/models")
def models_page(request: Request, session: Db, node: ThisNode) -> Response:
    return render(
        request,
        session,
        "models.html",
        stories=lineage.stories(session, node),
        predecessor=choosing.predecessor(session, node),
        criteria=criteria,
        min_cases=promotion.MIN_CASES,
    )


@managing.get("/models/{version_id}")
def version_page(version_id: HexId, request: Request, session: Db, node: ThisNode) -> Response:
    stories = {story.id: story for story in lineage.stories(session, node)}
    line = [found(stories.get(version_id), "model version")]
    while (parent := stories.pop(line[-1].parent or "", None)) is not None:
        line.append(parent)
    stored = session.get(StoredVersion, version_id)
    return render(
        request,
        session,
        "version.html",
        story=line[0],
        ancestors=line[1:],
        version=stored and stored.version,
    )
