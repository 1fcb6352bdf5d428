"""Halving an image exactly as lossless JPEG 2000 does (ITU-T T.800, F.4.8.1).

Such a file holds these smaller images, and gives them at little cost. Working them out for the
other transfer syntaxes too gives a film the very same input, whichever it comes in.
"""

import numpy as np
from PIL import Image

_ROWS_AT_ONCE, _OVERLAP = 128, 2
_NARROW = 2**12
"""Up to here, the sums fit in 16 bits, which is twice as fast."""


def halved(values: np.ndarray, times: int) -> np.ndarray:
    """The low-pass band. At sharp edges it overshoots the values' range a little."""
    is_narrow = max(-int(values.min()), int(values.max())) <= _NARROW
    for _ in range(times):
        values = _low_band(values, np.int16 if is_narrow else np.int32)
    return values.astype(np.int32, copy=False)


def _low_band(values: np.ndarray, wide: type[np.signedinteger]) -> np.ndarray:
    parts = []
    for top in range(0, len(values), _ROWS_AT_ONCE):
        start = max(top - _OVERLAP, 0)
        down = _low_pass(values[start : top + _ROWS_AT_ONCE + _OVERLAP], wide)
        parts.append(_low_pass(down[(top - start) // 2 :][: _ROWS_AT_ONCE // 2].T, wide).T)
    return np.concatenate(parts)


def _low_pass(values: np.ndarray, wide: type[np.signedinteger]) -> np.ndarray:
    """The two lifting steps of the 5/3 filter along the first axis, mirrored at its ends."""
    even, odd = values[0::2].astype(wide), values[1::2].astype(wide)
    inner = len(even) - 1
    odd[:inner] -= (even[:-1] + even[1:]) >> 1
    odd[inner:] -= even[-1:]
    even[1 : len(odd)] += (odd[:-1] + odd[1:] + 2) >> 2
    even[:1] += (odd[:1] + 1) >> 1
    even[len(odd) :] += (odd[-1:] + 1) >> 1
    return even


def centred(band: np.ndarray, times: int, width: int, height: int) -> np.ndarray:
    """The band's samples lie at the top left of the pixels that they stand for. This moves them."""
    scale = 2**times
    start = 0.5 - 0.5 / scale
    padded = Image.fromarray(np.pad(band.astype(np.float32), (0, 1), "edge"))
    box = start, start, start + width / scale, start + height / scale
    moved = padded.resize(band.shape[::-1], Image.Resampling.BILINEAR, box)
    return np.asarray(np.array(moved).round().astype(band.dtype))
