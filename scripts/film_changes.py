"""Changes like those between X-ray machines and archives, for films of 224 by 224 pixels.

They are made with Pillow, so they share no code with the training's augmentation.
"""

import io
import math
from collections.abc import Callable

from PIL import Image, ImageFilter, ImageOps
from PIL.Image import Resampling

SIDE = 224
Change = Callable[[Image.Image], Image.Image]


def _curve(shape: Callable[[float], float]) -> Change:
    return lambda film: film.point(lambda grey: round(255 * shape(grey / 255)))


def _compressed(film: Image.Image) -> Image.Image:
    file = io.BytesIO()
    film.save(file, "JPEG", quality=40)
    return Image.open(file)


def _cropped_and_flat(film: Image.Image) -> Image.Image:
    cropped = ImageOps.crop(film, (SIDE // 16, SIDE // 6, SIDE // 16, SIDE // 10))
    return _curve(lambda grey: 0.1 + 0.8 * grey**0.7)(cropped).filter(ImageFilter.GaussianBlur(0.6))


CHANGES: dict[str, Change] = {
    "none": lambda film: film,
    "a tenth cut from each edge": lambda film: ImageOps.crop(film, SIDE // 10),
    "an eighth cut from top and bottom": lambda film: ImageOps.crop(film, (0, SIDE // 8)),
    "a black border of an eighth": lambda film: ImageOps.expand(film, SIDE // 8),
    "darker, gamma 1.7": _curve(lambda grey: grey**1.7),
    "lighter, gamma 0.6": _curve(lambda grey: grey**0.6),
    "an S-shaped curve": _curve(lambda grey: (1 - math.cos(math.pi * grey)) / 2),
    "histogram equalised": ImageOps.equalize,
    "blurred by 1.2 px": lambda film: film.filter(ImageFilter.GaussianBlur(1.2)),
    "sharpened": lambda film: film.filter(ImageFilter.UnsharpMask(3, 120, 0)),
    "resampled through 128 px": lambda film: film.resize((128, 128), Resampling.BILINEAR),
    "resampled by nearest pixel": lambda film: film.resize((176, 176), Resampling.NEAREST),
    "JPEG at quality 40": _compressed,
    "cropped, lighter and softer": _cropped_and_flat,
    "cropped and equalised": lambda film: ImageOps.equalize(ImageOps.crop(film, SIDE // 14)),
}
OTHER_MACHINES = ("cropped, lighter and softer", "cropped and equalised")
"""The changes of both framing and contrast curve."""
