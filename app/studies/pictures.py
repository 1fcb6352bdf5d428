"""A study's film and heat map as pictures. They are drawn when asked for, and never stored."""

import io
import math

import numpy as np
from PIL import Image
from sqlalchemy.orm import Session

from app.models import cores, networks, registry
from app.models.version import ModelVersion
from app.node import Node
from app.problems import Problem
from app.studies.tables import Study
from ml import imaging
from ml.film import Film

FILM_SIDE = 4096
HEAT_MAP_SIDE = 448
FULL_HEAT = 8.0
"""The least log-odds above the threshold that show at full strength. Without such a floor, the
least normal place of a normal film would glow like a consolidation."""
CONTRAST = 3
"""Every cell sees most of the film, so a plain scale would tint all of a sick chest."""
_FAINT, _STRONG = np.array([255, 196, 0]), np.array([255, 48, 0])


def film_png(node: Node, study: Study) -> bytes:
    """With none of the file's metadata."""
    with cores.holding_a_film():
        picture = _film(node, study).picture
        picture.thumbnail((FILM_SIDE, FILM_SIDE))
    picture.info.clear()
    return _png(picture)


def activation(session: Session, node: Node, study: Study) -> tuple[ModelVersion, np.ndarray]:
    """Calibrated log-odds by place, from the version that made the latest prediction."""
    version = _scoring_version(session, study)
    with cores.holding_a_film():
        return version, _log_odds(node, version, _film(node, study))


def heat_map_png(session: Session, node: Node, study: Study) -> bytes:
    """To lay over the film: clear wherever the evidence stays below the threshold."""
    version = _scoring_version(session, study)
    with cores.holding_a_film():
        film = _film(node, study)
        by_place, scale = _log_odds(node, version, film), HEAT_MAP_SIDE / max(film.picture.size)
    size = [math.ceil(side * scale) for side in film.picture.size]
    evidence = by_place - version.calibration.log_odds(version.calibration.cut)
    heat = Image.fromarray((evidence / max(evidence.max(), FULL_HEAT)).astype(np.float32))
    strength = np.array(heat.resize(size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    strength **= CONTRAST
    colour = _FAINT + (_STRONG - _FAINT) * strength
    return _png(Image.fromarray(np.dstack([colour, 255 * strength]).round().astype(np.uint8)))


def _scoring_version(session: Session, study: Study) -> ModelVersion:
    if not study.predictions or study.predictions[0].label is None:
        raise Problem(409, "not_scored", "This study has no score, and so no heat map.")
    return registry.get(session, study.predictions[0].model_version)


def _log_odds(node: Node, version: ModelVersion, film: Film) -> np.ndarray:
    pixels = imaging.network_input(film, version.input_size)
    return version.calibration.log_odds(networks.scorer(node, version).log_odds_by_place(pixels))


def _film(node: Node, study: Study) -> Film:
    try:
        return imaging.decode(node.images.read(study.digest))
    except FileNotFoundError:
        detail = "The study's file is missing. Send it again to restore it."
        raise Problem(404, "not_found", detail) from None


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()
