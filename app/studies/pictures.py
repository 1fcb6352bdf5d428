"""An image's film and heat map as pictures. They are drawn when asked for, and never stored."""

import io
import math

import numpy as np
import PIL.Image
from sqlalchemy.orm import Session

from app.core.errors import Conflict, NotFound
from app.core.node import Node
from app.models import networks, registry
from app.models.version import ModelVersion
from app.studies.film_slots import FilmSlots
from app.studies.tables import Image
from ml.imaging import decoding
from ml.imaging.film import Film

FILM_SIDE = 4096
HEAT_MAP_SIDE = 448
FULL_HEAT = 8.0
"""The least log-odds above the threshold that show at full strength. Without such a floor, the
least normal place of a normal film would glow like a consolidation."""
CONTRAST = 3
"""Every cell sees most of the film, so a plain scale would tint all of a sick chest."""
_FAINT, _STRONG = np.array([255, 196, 0]), np.array([255, 48, 0])


def film_png(node: Node, image: Image) -> bytes:
    """With none of the file's metadata."""
    with node.service(FilmSlots).for_viewing:
        picture = film_of(node, image).picture
        picture.thumbnail((FILM_SIDE, FILM_SIDE))
    picture.info.clear()
    return _png(picture)


def activation(session: Session, node: Node, image: Image) -> tuple[ModelVersion, np.ndarray]:
    """Calibrated log-odds by place, from the version that made the latest prediction."""
    version = _scoring_version(session, image)
    with node.service(FilmSlots).for_viewing:
        return version, _log_odds(node, version, film_of(node, image))


def heat_map_png(session: Session, node: Node, image: Image) -> bytes:
    """To lay over the film: clear wherever the evidence stays below the threshold."""
    version = _scoring_version(session, image)
    with node.service(FilmSlots).for_viewing:
        film = film_of(node, image)
        by_place, scale = _log_odds(node, version, film), HEAT_MAP_SIDE / max(film.picture.size)
    size = [math.ceil(side * scale) for side in film.picture.size]
    evidence = by_place - version.calibration.log_odds(version.calibration.cut)
    heat = PIL.Image.fromarray((evidence / max(evidence.max(), FULL_HEAT)).astype(np.float32))
    strength = np.array(heat.resize(size, PIL.Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    strength **= CONTRAST
    colour = _FAINT + (_STRONG - _FAINT) * strength
    return _png(PIL.Image.fromarray(np.dstack([colour, 255 * strength]).round().astype(np.uint8)))


def _scoring_version(session: Session, image: Image) -> ModelVersion:
    if image.prediction is None or image.prediction.label is None:
        raise Conflict("not_scored", "This image has no score, and so no heat map.")
    return registry.get(session, image.prediction.model_version)


def _log_odds(node: Node, version: ModelVersion, film: Film) -> np.ndarray:
    pixels = decoding.network_input(film, version.input_size)
    return version.calibration.log_odds(networks.classifier(node, version)(pixels))


def film_of(node: Node, image: Image) -> Film:
    try:
        return decoding.decode(node.images.read(image.digest))
    except FileNotFoundError:
        detail = "The study's file is missing. Send it again to restore it."
        raise NotFound(detail) from None


def _png(picture: PIL.Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()
