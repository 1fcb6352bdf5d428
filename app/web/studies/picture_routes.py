from typing import Annotated

from fastapi import Depends, Query, Request, Response

from app.core.database import act_as
from app.core.fields import HexId
from app.studies import archive, pictures
from app.studies.tables import Image
from app.web.dependencies import TheCaller, ThisNode
from app.web.errors import Responses
from app.web.guards import readers
from app.web.routers import api_router
from app.web.studies.drawing import Lanes
from app.web.studies.parameters import ImageId
from app.web.studies.schemas import Activation

viewing = api_router(readers, prefix="/api/studies", tags=["Studies"])

_PNG: Responses = {200: {"content": {"image/png": {}}}}


def _viewed(study_id: HexId, node: ThisNode, caller: TheCaller, image: ImageId = None) -> Image:
    with node.session() as session:
        act_as(session, caller.actor)
        return archive.image_of(archive.view(session, study_id), image)


def _upcoming(study_id: HexId, node: ThisNode) -> Image:
    with node.session() as session:
        return archive.get(session, study_id).key_image


Viewed = Annotated[Image, Depends(_viewed)]


@viewing.get("/{study_id}/image", response_class=Response, responses=_PNG)
async def get_image(
    viewed: Viewed,
    request: Request,
    node: ThisNode,
    side: Annotated[int, Query(ge=64, le=16_384)] = pictures.FILM_SIDE,
) -> Response:
    """The film in 8-bit grey, at most `side` pixels a side."""
    lane = node.service(Lanes).whole_films
    return _png(await lane.draw(request, lambda: pictures.film_png(node, viewed, side)))


@viewing.get("/{study_id}/preview", response_class=Response, responses=_PNG)
async def get_preview(viewed: Viewed, request: Request, node: ThisNode) -> Response:
    """The film at a screen's size, which takes a fraction of the time for a large one."""
    lane = node.service(Lanes).previews
    return _png(await lane.draw(request, lambda: pictures.preview_png(node, viewed)))


@viewing.post("/{study_id}/preview", status_code=204, include_in_schema=False)
async def prepare_preview(
    upcoming: Annotated[Image, Depends(_upcoming)], request: Request, node: ThisNode
) -> None:
    """For the study after the open one. Nothing of it is shown, so this is no view."""
    await node.service(Lanes).previews.draw(request, lambda: pictures.prepare(node, upcoming))


@viewing.get("/{study_id}/heatmap", response_class=Response, responses=_PNG)
async def get_heat_map(viewed: Viewed, request: Request, node: ThisNode) -> Response:
    """A see-through picture to stretch over the film, warm where it speaks for pneumonia."""
    lane = node.service(Lanes).previews
    return _png(await lane.draw(request, lambda: pictures.heat_map_png(node, viewed)))


@viewing.get("/{study_id}/activation")
async def get_activation(viewed: Viewed, request: Request, node: ThisNode) -> Activation:
    """The numbers behind the heat map."""
    lane = node.service(Lanes).previews
    version, log_odds = await lane.draw(request, lambda: pictures.activation(node, viewed))
    return Activation(model_version=version.id, log_odds=log_odds.tolist())


def _png(content: bytes) -> Response:
    return Response(content, media_type="image/png")
