"""Measuring stored images in bulk. Each is measured once by each network, and then cached."""

import struct
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from app.core.node import Node
from app.models import networks
from app.models.measuring import Measurement
from app.models.version import Network
from ml.imaging.decoding import Pixels
from ml.imaging.film_cache import FilmCache
from ml.progress import Progress, ignore_progress, part
from ml.refusals import RefusedImage
from ml.runtime.cores import SERVING_THREADS
from ml.scope import ood_detector
from ml.scope.populations import DIMENSIONS, Point

SCORES = "scores-"
"""In the cache, each network has a folder with this prefix and its weights' hash."""

_SCORE = struct.Struct("<d")
_POINT_BYTES = 4 * DIMENSIONS
_AT_ONCE = 16


def of_stored(
    node: Node, network: Network, digests: Sequence[str], progress: Progress = ignore_progress
) -> list[Measurement | None]:
    """None for a file that has been deleted, lost or damaged, here as in the functions below."""
    places: Sequence[Point | None] = [None] * len(digests)
    if node.settings.scope_check:
        places = points(node, digests, part(progress, 0, 2))
    scores = log_odds(node, network, digests, part(progress, 1, 2))
    return [
        None
        if score is None or (point is None and node.settings.scope_check)
        else Measurement.at(node, point, score)
        for point, score in zip(places, scores, strict=True)
    ]


def points(
    node: Node, digests: Sequence[str], progress: Progress = ignore_progress
) -> list[Point | None]:
    def point(pixels: Pixels) -> bytes:
        return networks.detector(node).point(pixels).tobytes()

    cached = _each(node, "points", _POINT_BYTES, ood_detector.INPUT_SIZE, point, digests, progress)
    return [np.frombuffer(each, np.float32) if each else None for each in cached]


def log_odds(
    node: Node, network: Network, digests: Sequence[str], progress: Progress = ignore_progress
) -> list[float | None]:
    def score(pixels: Pixels) -> bytes:
        return _SCORE.pack(networks.classifier(node, network)(pixels).mean())

    cached = _each(node, _kind(network), _SCORE.size, network.input_size, score, digests, progress)
    return [_SCORE.unpack(each)[0] if each else None for each in cached]


def is_cached(node: Node, network: Network, digest: str) -> bool:
    return FilmCache(node.image_cache).held(_kind(network), digest, _SCORE.size) is not None


def _each(
    node: Node,
    kind: str,
    length: int,
    input_size: int,
    compute: Callable[[Pixels], bytes],
    digests: Sequence[str],
    progress: Progress,
) -> list[bytes | None]:
    cache = FilmCache(node.image_cache)

    def make(digest: str) -> bytes | None:
        file = node.images.path(digest)
        try:
            return cache.entry(
                kind, file, digest, length, lambda: compute(cache.pixels(file, digest, input_size))
            )
        except RefusedImage:
            return None

    found = {digest: cache.held(kind, digest, length) for digest in digests}
    missing = [digest for digest, content in found.items() if content is None]
    with ThreadPoolExecutor(SERVING_THREADS) as pool:
        for first in range(0, len(missing), _AT_ONCE):
            progress(first / len(missing))
            some = missing[first : first + _AT_ONCE]
            found.update(zip(some, pool.map(make, some), strict=True))
    return [found[digest] for digest in digests]


def _kind(network: Network) -> str:
    return SCORES + network.cache_name
