"""The points to fit on: each hospital's films varied at random, spoiled, and cut up."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageOps

from ml.imaging.decoding import network_input
from ml.imaging.film import Film
from ml.runtime.openvino import CompiledNetwork
from ml.scope.ood_detector import INPUT_SIZE
from scope_check import impostors, variations
from scope_check.sources import PublicFilm

COUNTS = {
    "upright": 40_000,
    "sideways": 3000,
    "upside_down": 3000,
    "negative": 3000,
    "other": 20_000,
}
SHARES = {"kermany": 0.8, "rsna": 1.3, "hannover": 0.1}
"""Of `COUNTS`. RSNA is the most varied, and Hannover has under a hundred films."""
TIGHTEST_CROP = {"kermany": 0.12, "rsna": 0.19, "hannover": 0.13}
"""RSNA's films are framed widely and Kermany's tightly, which must not pass for a sign of age."""


@dataclass(frozen=True)
class Sample:
    kind: str
    points: np.ndarray
    films: list[PublicFilm]
    """The one behind each point."""


def points_of(pictures: Iterable[Image.Image], network: CompiledNetwork) -> np.ndarray:
    return np.array([network(network_input(Film(picture), INPUT_SIZE)) for picture in pictures])


def draw(
    hospital: str, kind: str, films: list[PublicFilm], network: CompiledNetwork, cache: Path
) -> Sample:
    random = np.random.default_rng(zlib.crc32(f"{hospital} {kind}".encode()))
    pool = [film for film in films if not film.held_back]
    pool = [film for film in pool for _ in range(_repeats(film))]
    drawn = [pool[i] for i in random.integers(len(pool), size=int(COUNTS[kind] * SHARES[hospital]))]
    file = cache / f"{hospital}-{kind}.npy"
    if not file.exists():
        pictures = (_made(film.picture(), hospital, kind, random) for film in drawn)
        cache.mkdir(parents=True, exist_ok=True)
        np.save(file, points_of(pictures, network))
    return Sample(kind, np.load(file), drawn)


def _repeats(film: PublicFilm) -> int:
    """RSNA's few children are all that shows age apart from hospital, so they are drawn most.

    Its sick adults come next, since they look the most like Kermany's sick children.
    """
    if film.age < 18:
        return 14 if film.age < 6 else 3
    return 2 if film.view == "AP" and film.label != "normal" else 1


def _made(film: Image.Image, hospital: str, kind: str, random: Generator) -> Image.Image:
    if kind == "other":
        film = variations.as_elsewhere(impostors.made_from(film, random), random)
        return ImageOps.invert(film) if random.random() < 0.05 else film
    if random.random() < 0.85:
        film = variations.reframed(film, random, TIGHTEST_CROP[hospital])
        # Half are inverted before their borders and markers are added, and half after.
        if kind == "negative" and random.random() < 0.5:
            return variations.as_elsewhere(ImageOps.invert(film), random)
        film = variations.as_elsewhere(film, random)
    if kind == "sideways":
        return film.rotate(int(random.choice([90, 270])))
    if kind == "upside_down":
        return film.rotate(180)
    if kind == "negative":
        return ImageOps.invert(film).rotate(int(random.choice([0] * 12 + [90, 180, 270])))
    return film
