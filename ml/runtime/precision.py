"""Whether a network is close enough in 8 bits, judged on drawn chests.

They are the same at every node, and show the rounding error about as large as real films do.
"""

import numpy as np
from PIL import Image

from ml.imaging.decoding import Pixels
from ml.runtime.openvino import CompiledNetwork

PHANTOMS = 12
TOLERANCE = 0.2
"""In log-odds, on any phantom. On real films the shipped network is off by less than 0.1."""


def is_close_enough(in_8_bits: CompiledNetwork, exact: CompiledNetwork, size: int) -> bool:
    films = (phantom(seed, size) for seed in range(PHANTOMS))
    return all(abs(in_8_bits(film).mean() - exact(film).mean()) <= TOLERANCE for film in films)


def phantom(seed: int, size: int) -> Pixels:
    """A trunk with two lungs, a heart and ribs, under a mottle with detail at every scale."""
    random = np.random.default_rng(seed)
    across, down = np.meshgrid(*[np.linspace(-1, 1, size)] * 2)

    def oval(x: float, y: float, width: float, height: float) -> np.ndarray:
        radius = np.hypot((across - x) / width, (down - y) / height)
        return np.asarray(0.5 - np.tanh(8 * (radius - 1)) / 2)

    def mottle(cells: int) -> np.ndarray:
        coarse = Image.fromarray(random.normal(size=(cells, cells)).astype(np.float32))
        return np.asarray(
            np.array(coarse.resize((size, size), Image.Resampling.BICUBIC)) / cells**0.7
        )

    lungs = sum(oval(x, -0.05, 0.3, 0.6) for x in (-0.38, 0.38)) * (1 - oval(0.12, 0.3, 0.3, 0.3))
    ribs = np.sin(22 * (down - 0.6 * across**2) + random.uniform(0, 6))
    film = 0.7 * oval(0, 0.2, 0.9, 1.3) + lungs * (0.05 * ribs - random.uniform(0.2, 0.45))
    film += random.uniform(0.02, 0.25) * sum(mottle(2**power) for power in range(2, 8))
    return np.asarray(255 * film.clip(0, 1)).astype(np.uint8)
