"""Fixed changes to measure under, written apart from the random ones that the fit sees."""

import io
from collections.abc import Callable

from PIL import Image, ImageDraw, ImageFilter, ImageOps

Change = Callable[[Image.Image], Image.Image]


def _cropped(share: float) -> Change:
    return lambda film: ImageOps.crop(film, round(share * film.width))


def _curved(curve: Callable[[float], float]) -> Change:
    return lambda film: film.point([round(255 * curve(level / 255)) for level in range(256)])


def _collimated(film: Image.Image) -> Image.Image:
    """A small, tilted field, off the plate's centre."""
    return ImageOps.expand(film, (30, 60, 55, 25)).rotate(4, Image.Resampling.BICUBIC)


def _marked(film: Image.Image) -> Image.Image:
    film = film.copy()
    draw = ImageDraw.Draw(film)
    draw.text((film.width - 30, 8), "L", 255, font_size=24, stroke_width=1)
    draw.text((4, 4), "DOE, J\nMOBILE AP", 255, font_size=10)
    draw.rectangle((0, film.height - 14, 70, film.height), 0)
    return film


def _compressed(film: Image.Image) -> Image.Image:
    file = io.BytesIO()
    film.save(file, "JPEG", quality=30)
    return Image.open(file)


HARMLESS: dict[str, Change] = {
    "cropped 7% a side": _cropped(0.07),
    "cropped 10% a side": _cropped(0.1),
    "gamma 0.6": _curved(lambda level: level**0.6),
    "gamma 1.6": _curved(lambda level: level**1.6),
    "S-curve": _curved(lambda level: level * level * (3 - 2 * level)),
    "equalised": ImageOps.equalize,
    "sharpened": lambda film: film.filter(ImageFilter.UnsharpMask(2, 150, 0)),
    "resampled": lambda film: film.resize((112, 112)).resize(film.size, Image.Resampling.BILINEAR),
    "JPEG quality 30": _compressed,
    "black borders": lambda film: ImageOps.expand(film, 22),
    "collimated": _collimated,
    "markers": _marked,
}
SPOILING: dict[str, Change] = {
    "turned 90": lambda film: film.rotate(90, expand=True),
    "turned 180": lambda film: film.rotate(180),
    "turned 270": lambda film: film.rotate(270, expand=True),
    "negative": ImageOps.invert,
}
