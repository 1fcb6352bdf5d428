"""Random changes that make one hospital's film look like another's, and leave it a chest."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageOps

SIDE = 192
"""Changes are made at this size, so that the last resize still smooths them."""
SQUARE = (SIDE, SIDE)
MARKERS = ("L", "R", "AP", "PA", "PORTABLE", "SUPINE", "AP ERECT", "12:40 75kV")


def grey(levels: np.ndarray) -> Image.Image:
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def part(picture: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    """The edges are shares of the picture's sides."""
    width, height = picture.size
    box = (left * width, top * height, right * width, bottom * height)
    return picture.resize(SQUARE, Image.Resampling.BILINEAR, box)


def trimmed(picture: Image.Image) -> Image.Image:
    """Without its black borders."""
    return picture.crop(picture.point(lambda level: 255 * (level > 40)).getbbox())


def cloud(random: Generator, cells: int) -> np.ndarray:
    """Smooth noise, from about 0 to 1."""
    coarse = Image.fromarray(random.random((cells, cells), np.float32))
    return np.asarray(coarse.resize(SQUARE, Image.Resampling.BICUBIC))


def reframed(picture: Image.Image, random: Generator, tightest: float) -> Image.Image:
    """Tilted, and cropped by up to about `tightest` on each side."""
    if random.random() < 0.4:
        picture = trimmed(picture)
    if random.random() < 0.4:
        picture = picture.rotate(random.normal(0, 5), Image.Resampling.BILINEAR)
    if random.random() < 0.25:
        picture = ImageOps.mirror(picture)
    cut = random.uniform(-0.2, 1.1) * tightest * random.uniform(0.5, 1.2, 4)
    across, down = random.uniform(0.6, 1.15, 2)
    left, top, right, bottom = cut.clip(0) * (across, 0.9 * down, across, 1.4 * down)
    return part(picture, left, top, 1 - right, 1 - bottom)


def as_elsewhere(picture: Image.Image, random: Generator) -> Image.Image:
    """As another machine, ward and archive might give it."""
    for change, chance in (
        (_hazy, 0.25),
        (_flattened, 0.25),
        (_with_lines, 0.2),
        (_filtered, 0.6),
        (_with_curve, 0.8),
        (_with_borders, 0.3),
        (_with_markers, 0.3),
        (_resampled, 0.2),
        (_noisy, 0.15),
    ):
        if random.random() < chance:
            picture = change(picture, random)
    return picture


def _hazy(picture: Image.Image, random: Generator) -> Image.Image:
    """Dark areas whiten, as very sick lungs do."""
    levels = np.asarray(picture, np.float32)
    shade = np.asarray(picture.filter(ImageFilter.BoxBlur(4)), np.float32)
    air = (np.percentile(shade[::4, ::4], 70) - shade).clip(0) * (shade / 40).clip(0, 1)
    return grey(levels + air * cloud(random, int(random.integers(2, 7))) * random.uniform(0.4, 1))


def _flattened(picture: Image.Image, random: Generator) -> Image.Image:
    """Broad shading goes and ribs stand out, as in the processing of bedside films."""
    levels = np.asarray(picture, np.float32)
    broad = np.asarray(picture.filter(ImageFilter.GaussianBlur(random.uniform(3, 14))), np.float32)
    flat = levels - broad * random.uniform(0.3, 0.8)
    return grey(140 + (flat - flat.mean()) * random.uniform(25, 50) / (flat.std() + 1))


def _with_lines(picture: Image.Image, random: Generator) -> Image.Image:
    """Tubes and leads."""
    lines, along = Image.new("L", SQUARE), np.linspace(0, 1, 20)[:, None]
    for _ in range(random.integers(1, 8)):
        start, bend, end = random.uniform(-0.1, 1.1, (3, 2)) * SIDE
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        strength, width = int(random.integers(30, 160)), int(random.integers(1, 3))
        ImageDraw.Draw(lines).line(curve.ravel().tolist(), strength, width)
    return Image.composite(Image.new("L", SQUARE, 255), picture, lines)


def _filtered(picture: Image.Image, random: Generator) -> Image.Image:
    """Detail is raised or lowered at a fine and a coarse scale, as vendors' processing does."""
    levels = np.asarray(picture, np.float32)
    fine, coarse = (
        np.asarray(picture.filter(ImageFilter.GaussianBlur(radius)), np.float32)
        for radius in (random.uniform(0.7, 2.5), random.uniform(4, 24))
    )
    gains = np.exp(random.normal(0.1, (0.5, 0.35)))
    levels = coarse + gains[1] * (fine - coarse) + gains[0] * (levels - fine)
    return grey(levels)


def _with_curve(picture: Image.Image, random: Generator) -> Image.Image:
    if random.random() < 0.2:
        picture = Image.blend(picture, ImageOps.equalize(picture), random.uniform(0.5, 1))
    knots = np.cumsum([0, *np.exp(random.normal(0, 0.4, 5))])
    curve = np.interp(np.arange(256), np.linspace(0, 255, 6), knots / knots[-1])
    black, white = random.uniform(-0.15, 0.2), random.uniform(0.8, 1.15)
    curve = black + (white - black) * curve ** np.exp(random.normal(0, 0.3))
    return picture.point((curve.clip(0, 1) * 255).round().astype(int).tolist())


def _with_borders(picture: Image.Image, random: Generator) -> Image.Image:
    """Padding to a square, or collimation on a larger plate."""
    shade = int(random.choice([0, 0, 0, 0, int(random.integers(256)), 255]))
    spare = random.uniform(0, 0.45) * random.uniform(0.4, 1, 2)
    if random.random() < 0.4:
        spare[random.integers(2)] = 0
    width, height = (SIDE * (1 - spare)).astype(int).tolist()
    left, top = (SIDE * spare * random.beta(2, 2, 2)).astype(int).tolist()
    plate = Image.new("L", SQUARE, shade)
    plate.paste(picture.resize((width, height), Image.Resampling.BILINEAR), (left, top))
    tilt = random.normal(0, 4) if random.random() < 0.3 else 0
    return plate.rotate(tilt, Image.Resampling.BILINEAR, fillcolor=shade)


def _with_markers(picture: Image.Image, random: Generator) -> Image.Image:
    picture = picture.copy()
    for _ in range(random.integers(1, 4)):
        left, top = (random.beta(0.4, 0.5, 2) * SIDE * 0.9).tolist()
        text, shade = str(random.choice(MARKERS)), 255 if random.random() < 0.85 else 0
        size = int(random.integers(8, 20) if len(text) < 3 else random.integers(5, 11))
        ImageDraw.Draw(picture).text((left, top), text, shade, font_size=size)
    return picture


def _resampled(picture: Image.Image, random: Generator) -> Image.Image:
    side = int(random.integers(80, 180))
    method = Image.Resampling(int(random.integers(4)))
    return picture.resize((side, side), method).resize(SQUARE, Image.Resampling.BICUBIC)


def _noisy(picture: Image.Image, random: Generator) -> Image.Image:
    noise = random.standard_normal(SQUARE, np.float32) * random.uniform(1, 7)
    return grey(np.asarray(picture) + noise)
