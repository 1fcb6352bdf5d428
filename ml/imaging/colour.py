"""X-rays are grey. That tells what three components mean, and when something is drawn on one."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from ml.imaging.memory import by_strips

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

_CELLS, _VISIBLE_CHROMA = 56, 8
_PATCH, _MOST_COLOURED_CELLS = (5, 5), 70
"""In cells. Lettering and side markers make no such patch, and colour fewer in all."""


def as_rgb(components: np.ndarray, said_to_be_ycbcr: bool) -> np.ndarray:
    """Files often misstate their colour space, so one in which the picture is grey goes first."""
    first, second, third = components[::8, ::8].reshape(-1, 3).T.astype(np.float32)
    is_grey_as_rgb = (second - first).std() + (third - first).std() < first.std() / 2
    is_grey_as_ycbcr = second.std() + third.std() < first.std() / 2
    if is_grey_as_rgb or not (is_grey_as_ycbcr or said_to_be_ycbcr):
        return components
    if components.dtype != np.uint8:
        return components[..., [0, 0, 0]]
    height, width, _ = components.shape
    return by_strips(height, width, lambda rows: _from_ycbcr(components[rows]))


def _from_ycbcr(components: np.ndarray) -> np.ndarray:
    bands = [Image.fromarray(band) for band in np.moveaxis(components, -1, 0)]
    return np.array(Image.merge("YCbCr", bands).convert("RGB"))


def luma(samples: np.ndarray) -> np.ndarray:
    """Of grey or RGB samples. Where a 16-bit opacity follows them, they lie over black."""
    samples = np.atleast_3d(samples)
    bands = samples.shape[-1]
    grey = samples[..., :3] @ _LUMA if bands > 2 else samples[..., 0].astype(np.float32)
    return np.asarray(grey * (samples[..., -1] / np.float32(65535)) if bands in (2, 4) else grey)


def is_far_from_grey(rgb: Image.Image) -> bool:
    sample = np.array(rgb.resize((_CELLS, _CELLS), Image.Resampling.NEAREST))
    return bool(np.ptp(sample, axis=2).mean() > _VISIBLE_CHROMA)


def is_overlaid(picture: Image.Image) -> bool:
    """Whether it has patches of colour. A tint, or a photograph's colour cast, is none."""
    if Image.getmodebase(picture.mode) == "L":
        return False
    rgb = picture if picture.mode == "RGB" else picture.convert("RGB")
    cells = rgb.resize((_CELLS, _CELLS), Image.Resampling.BOX, reducing_gap=1).convert("YCbCr")
    levels = np.array(cells, np.float32).reshape(-1, 3)
    down, across = np.mgrid[-1 : 1 : _CELLS * 1j, -1 : 1 : _CELLS * 1j].reshape(2, -1)
    luma, chroma, is_central = levels[:, 0] / 255, levels[:, 1:], np.hypot(down, across) < 0.85
    smooth = np.column_stack([np.vander(luma, 3), down, across, luma * down, luma * across])
    tint = smooth @ np.linalg.lstsq(smooth[is_central], chroma[is_central])[0]
    is_coloured = is_central & (np.hypot(*(chroma - tint).T) > _VISIBLE_CHROMA)
    patches = sliding_window_view(is_coloured.reshape(_CELLS, _CELLS), _PATCH).all(axis=(2, 3))
    return bool(patches.any() or is_coloured.sum() > _MOST_COLOURED_CELLS)
