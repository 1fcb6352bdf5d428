"""An image's film and heat map as pictures. They are drawn when they are asked for."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import PIL.Image

from app.core.errors import Conflict, NotFound
from app.core.node import Node
from app.models import networks, registry
from app.models.version import ModelVersion
from app.studies import prediction
from app.studies.shadow import HIDDEN
from app.studies.tables import Image, Prediction
from ml.evaluation.calibration import Calibration
from ml.imaging import decoding
from ml.imaging.decoding import Pixels
from ml.imaging.film import USUAL_SIDE
from ml.imaging.film_cache import FilmCache
from ml.refusals import Unreadable

FILE_DAMAGED = "The study's file is missing or damaged. Send it again to restore it."
FILM_SIDE = 4096
PREVIEW_SIDE = 700
"""The shorter side. A large film's preview has at least this, and less than twice as much."""
PREVIEWS = "previews"
HEAT_MAP_SIDE = 448
FULL_HEAT = 5.0
"""The least log-odds above the threshold that show at full strength. Without such a floor, the
least normal place of a normal film would glow like a consolidation."""
CONTRAST = 3
"""Every cell sees most of the film, so a plain scale would tint all of a sick chest."""
OPACITY = 0.45
_COLOURS = np.linspace([255, 196, 0, 0], [255, 48, 0, 255], 256).round().astype(np.uint8)
"""From a clear yellow to an opaque red."""


def film_png(node: Node, image: Image, side: int) -> bytes:
    with file_of(node, image) as content:
        picture = decoding.preview(content, side)
        picture.thumbnail((side, side))
        return _png(picture)


def preview_png(node: Node, image: Image) -> bytes:
    """Enough to fill the viewer. A large film's is kept for some days, to open it at once again."""
    cache, file = FilmCache(node.image_cache, may_skip=True), node.images.path(image.digest)
    if not image.file_damaged and (kept := cache.held(PREVIEWS, image.digest, None)):
        return kept
    with file_of(node, image) as content:
        picture = decoding.preview(content, PREVIEW_SIDE)
        png = _png(picture.reduce(max(min(picture.size) // PREVIEW_SIDE, 1)))
    if min(picture.size) >= PREVIEW_SIDE:
        cache.entry(PREVIEWS, file, image.digest, None, lambda: png)
    return png


def prepare(node: Node, image: Image) -> None:
    """For a study that a reader is likely to open next."""
    with suppress(NotFound):
        preview_png(node, image)
        _input_of(node, image, USUAL_SIDE)


def activation(node: Node, image: Image) -> tuple[ModelVersion, np.ndarray]:
    """Calibrated log-odds by place, as of the latest prediction."""
    version, calibration = _scored_with(node, _scored(image))
    return version, calibration.log_odds(_by_place(node, version, image))


def heat_map_png(node: Node, image: Image) -> bytes:
    """To lay over the film: clear wherever the evidence stays below the threshold."""
    made = _scored(image)
    shape = PIL.Image.open(io.BytesIO(preview_png(node, image))).size
    return _png(_heat(node, image, made, _fitted(shape, HEAT_MAP_SIDE)))


def with_heat_map(node: Node, image: Image, made: Prediction, side: int) -> PIL.Image.Image:
    """The film in RGB, fitted to `side`. One that was not scored is plain."""
    with file_of(node, image) as content:
        picture = decoding.preview(content, side * 2 // 3)
        shown = picture.resize(_fitted(picture.size, side), reducing_gap=1).convert("RGB")
    if made.label:
        heat = _heat(node, image, made, _fitted(shown.size, HEAT_MAP_SIDE))
        heat = heat.resize(shown.size, PIL.Image.Resampling.BILINEAR)
        shown.paste(heat, mask=heat.getchannel("A").point(lambda alpha: alpha * OPACITY))
    return shown


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    width, height = (max(round(each * side / max(size)), 1) for each in size)
    return width, height


def _heat(node: Node, image: Image, made: Prediction, size: tuple[int, int]) -> PIL.Image.Image:
    version, calibration = _scored_with(node, made)
    above = calibration.slope * (_by_place(node, version, image) - calibration.cut)
    smooth = PIL.Image.fromarray(above.astype(np.float32)).resize(
        size, PIL.Image.Resampling.BICUBIC
    )
    evidence = np.array(smooth)
    strength = (evidence / max(evidence.max(), FULL_HEAT)).clip(0, 1) ** CONTRAST
    return PIL.Image.fromarray(_COLOURS.take((255 * strength).round().astype(np.uint8), 0))


def _scored(image: Image) -> Prediction:
    if image.is_hidden:
        raise Conflict("result_hidden", HIDDEN)
    if image.prediction is None or image.prediction.label is None:
        raise Conflict("not_scored", "This image has no score, and so no heat map.")
    return image.prediction


def _scored_with(node: Node, made: Prediction) -> tuple[ModelVersion, Calibration]:
    with node.transaction() as session:
        point = prediction.operating_point(session, node, made)
        return registry.get(session, made.model_version), point.calibration


def _by_place(node: Node, version: ModelVersion, image: Image) -> np.ndarray:
    return networks.classifier(node, version)(_input_of(node, image, version.input_size))


def _input_of(node: Node, image: Image, size: int) -> Pixels:
    try:
        return FilmCache(node.image_cache, may_skip=True).pixels(
            node.images.path(image.digest), image.digest, size
        )
    except Unreadable:
        raise NotFound(FILE_DAMAGED) from None


@contextmanager
def file_of(node: Node, image: Image) -> Iterator[bytes]:
    try:
        with decoding.holding_stored(node.images.path(image.digest), image.digest) as content:
            yield content
    except Unreadable:
        raise NotFound(FILE_DAMAGED) from None


def _png(picture: PIL.Image.Image) -> bytes:
    """With none of the stored file's metadata."""
    file = io.BytesIO()
    picture.info.clear()
    picture.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()
