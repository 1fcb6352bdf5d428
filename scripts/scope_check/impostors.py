"""Made-up images that are no frontal chest. We have too few real ones to fit on any.

Most are cut from chest films, so that only their anatomy gives them away, and not their texture.
"""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from scope_check.variations import SIDE, SQUARE, cloud, grey, part, trimmed


def made_from(film: Image.Image, random: Generator) -> Image.Image:
    """Laterals are the commonest, since they are the likeliest to be sent and the most alike."""
    makers = [_lateral] * 9 + [_abdomen] * 4 + [_limb] * 3 + [_slice] * 2 + [_patch] * 2
    makers += [_half_chest, _spine_or_neck, _spine_or_neck, _shapes, _noise]
    picture = makers[random.integers(len(makers))](trimmed(film), random)
    return ImageOps.mirror(picture) if random.random() < 0.5 else picture


def _half_chest(film: Image.Image, random: Generator) -> Image.Image:
    film = ImageOps.mirror(film) if random.random() < 0.5 else film
    left, top, right, bottom = random.uniform((0, 0, 0.42, 0.65), (0.15, 0.15, 0.6, 1))
    return part(film, left, top, right, bottom)


def _lateral(film: Image.Image, random: Generator) -> Image.Image:
    """One wide lung over a belly, with a spine behind it, bowed, and with air around."""
    halves = _half_chest(film, random), _half_chest(film, random)
    levels = np.asarray(Image.blend(*halves, random.uniform(0, 0.5)), np.float32)
    down, across = np.linspace(-1, 1, SIDE)[:, None], np.linspace(-1, 1, SIDE)
    if random.random() < 0.6:
        spine = np.asarray(part(film, 0.2, 0.05, 0.8, 0.9).rotate(0, translate=(SIDE // 4, 0)))
        share = np.exp(-(((across - 0.5) / 0.25) ** 2)) * random.uniform(0.3, 0.9)
        levels = levels[:, :: random.choice([-1, 1])] * (1 - share) + spine * share * 0.85
    if random.random() < 0.5:
        heart = np.hypot(across - random.uniform(-0.5, 0), down - random.uniform(0.1, 0.5))
        levels = levels + (210 - levels) * (2 - heart * 4).clip(0, 1) * random.uniform(0.2, 0.6)
    # The ribs slope, and the diaphragm lies higher in front.
    rows = (down + across * random.normal(0, 0.15)) * random.uniform(0.9, 1.5) + 0.15
    width = random.uniform(0.5, 1.1) * (1 - random.uniform(0, 0.5) * down.clip(None, 0) ** 2)
    middle = random.normal(0, 0.1) + random.normal(0, 0.1) * down - random.uniform(0, 0.3) * down**2
    columns = (across - middle) / width
    body = ((1.15 - np.abs(columns)) / random.uniform(0.05, 0.4)).clip(0, 1)
    arms = (-down - random.uniform(0.2, 0.8)).clip(0) * random.uniform(0, 200)
    return grey((_looked_up(levels, rows, columns) + arms) * body)


def _looked_up(levels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Rows and columns run from -1 to 1. Past an edge the picture is reflected."""
    folded = (1 - np.abs((each + 1) % 4 - 2) for each in (rows, columns))
    at = tuple(((each + 1) / 2 * (SIDE - 1)).round().astype(int) for each in folded)
    return np.asarray(levels[at])


def _abdomen(film: Image.Image, random: Generator) -> Image.Image:
    """What lies under the lungs, with a spine down the middle and pockets of gas."""
    side = random.uniform(0, 0.2)
    belly = part(film, side, random.uniform(0.72, 0.85), 1 - side, 1)
    if random.random() < 0.15:
        return belly
    half = random.uniform(0.15, 0.45)
    spine = np.asarray(part(film, 0.5 - half, random.uniform(0, 0.4), 0.5 + half, 1), np.float32)
    down, across = np.linspace(0, 1, SIDE)[:, None], np.abs(np.linspace(-1, 1, SIDE))
    share = np.exp(-((across / random.uniform(0.1, 0.3)) ** 2))
    levels = spine * share + np.asarray(belly) * (1 - share) * random.uniform(0.6, 1)
    gas = (cloud(random, int(random.integers(8, 26))) - 0.55).clip(0, 0.25) * cloud(random, 3)
    bones = _bones(random, symmetric=True) * random.uniform(0, 0.6) * down
    levels = levels * (1 - gas * random.uniform(0, 2.5)) * 0.8 + bones
    if random.random() < 0.5:
        # An abdominal film often takes in the bases of the lungs.
        bases = np.roll(np.asarray(part(film, side, 0, 1 - side, 1)), -int(0.62 * SIDE), axis=0)
        share = ((random.uniform(0.2, 0.36) - down) * 8).clip(0, 1)
        levels = bases * share * 0.8 + levels * (1 - share)
    return grey(levels * ((random.uniform(0.85, 1.4) - across) * 4).clip(0, 1))


def _slice(film: Image.Image, random: Generator) -> Image.Image:
    """Like a coronal CT: flat air and flat tissue with hard edges, and no ribs across the lungs."""
    shade = np.asarray(film.resize(SQUARE).filter(ImageFilter.GaussianBlur(3)), np.float32)
    shade += (cloud(random, 12) - 0.5) * 20
    tissue = (shade - np.percentile(shade, random.uniform(25, 50))).clip(0, 1)
    specks = (cloud(random, int(random.integers(30, 90))) * cloud(random, 6) - 0.55).clip(0) * 600
    organs = (cloud(random, int(random.integers(6, 30))) > 0.65) * random.uniform(-80, 100)
    air, flesh = random.uniform((0, 110), (70, 240))
    return grey(tissue * (flesh + organs) + (1 - tissue) * (air + specks * random.random()))


def _spine_or_neck(film: Image.Image, random: Generator) -> Image.Image:
    if random.random() < 0.5:
        half = random.uniform(0.08, 0.15)
        return part(film, 0.5 - half, random.uniform(0, 0.4), 0.5 + half, 1)
    side = random.uniform(0, 0.3)
    return part(film, side, 0, 1 - side, random.uniform(0.15, 0.28))


def _patch(film: Image.Image, random: Generator) -> Image.Image:
    size = random.uniform(0.2, 0.45, 2)
    left, top = random.random(2) * (1 - size)
    patch = part(film, left, top, left + size[0], top + size[1])
    return patch.rotate(90 * int(random.integers(4))) if random.random() < 0.4 else patch


def _limb(film: Image.Image, random: Generator) -> Image.Image:
    """Bones in soft tissue on black. Some are round or symmetric, like a skull, pelvis or slice."""
    symmetric = random.random() < 0.5
    outline = Image.new("L", SQUARE)
    centre, reach = random.normal(0.5, 0.06, 2), random.uniform((0.15, 0.3), (0.6, 0.9))
    box = (np.concatenate([centre - reach, centre + reach]) * SIDE).tolist()
    rim = int(random.integers(0, 9))
    ImageDraw.Draw(outline).ellipse(box, int(random.integers(90, 200)), 255, rim)
    flesh = np.asarray(outline.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 6)))) / 255
    texture = np.asarray(_patch(film, random), np.float32)
    if symmetric:
        texture = (texture + texture[:, ::-1]) / 2
    picture = grey(flesh * (60 + 0.7 * texture + _bones(random, symmetric)))
    return picture if symmetric else picture.rotate(random.normal(0, 30))


def _bones(random: Generator, symmetric: bool) -> np.ndarray:
    drawn = Image.new("L", SQUARE)
    for _ in range(random.integers(1, 7)):
        centre, reach = random.uniform(0.1, 0.9, 2), random.uniform((0.03, 0.05), (0.2, 0.5))
        box = (np.concatenate([centre - reach, centre + reach]) * SIDE).tolist()
        marrow, cortex = sorted(random.integers(20, 170, 2).tolist())
        ImageDraw.Draw(drawn).ellipse(box, marrow, cortex, int(random.integers(1, 6)))
    drawn = drawn.rotate(random.normal(0, 20)).filter(ImageFilter.GaussianBlur(1.2))
    levels = np.asarray(drawn, np.float32)
    return np.maximum(levels, levels[:, ::-1]) if symmetric else levels


def _shapes(film: Image.Image, random: Generator) -> Image.Image:
    """Overlapping shapes of all sizes have a photograph's statistics."""
    picture = grey(cloud(random, 3) * 255)
    draw = ImageDraw.Draw(picture)
    for size in sorted(random.uniform(0.1, 0.8, random.integers(1, 80)) ** 2, reverse=True):
        corner = random.uniform(-0.1, 1, 2)
        box = np.concatenate([corner, corner + size * random.uniform(0.2, 1, 2)]) * SIDE
        shape = draw.ellipse if random.random() < 0.6 else draw.rectangle
        shape(box.tolist(), int(random.integers(256)))
    return picture


def _noise(film: Image.Image, random: Generator) -> Image.Image:
    """From a plain gradient to grain, or blank."""
    if random.random() < 0.1:
        return Image.new("L", SQUARE, int(random.integers(256)))
    scales = 2 ** random.uniform(1, 7.5, random.integers(1, 4))
    return grey(np.mean([cloud(random, int(cells)) for cells in scales], axis=0) * 255)
