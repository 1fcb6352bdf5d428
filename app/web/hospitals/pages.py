from fastapi import Request, Response

from app.hub import deadlines, members
from app.web.dependencies import Db, ThisNode
from app.web.guards import admins
from app.web.rendering import render
from app.web.routers import page_router

managing = page_router(admins)


@managing.get("/hospitals")
def hospitals_page(request: Request, session: Db, node: ThisNode) -> Response:
    return render(
        request,
        session,
        "hospitals.html",
        sites=members.sites(session),
        present=deadlines.present_sites(session, node.settings),
        invitations=members.open_invitations(session),
    )
