"""JPEG 2000 streams, whole or at a fraction of their size (ITU-T T.800, annex A)."""

import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import imagecodecs
import numpy as np
from PIL import Image

from ml.imaging import jpeg

_START = b"\xff\x4f\xff\x51"
_COD, _COC, _SOT, _SOD, _EOC = 0xFF52, 0xFF53, 0xFF90, 0xFF93, 0xFFD9
_BYTES_A_BLOCK, _BYTES_A_TILE = 600, 12_000
"""What OpenJPEG keeps of each, besides the samples."""


@dataclass(frozen=True)
class Stream:
    content: bytes
    size: tuple[int, int]
    components: int
    bits: int
    is_signed: bool
    halvings: int
    """How often it can be halved as it is decoded."""
    blocks: float
    tiles: int

    @classmethod
    def of(cls, frame: bytes) -> "Stream":
        """Some writers wrap the stream in a JP2 file, though DICOM forbids that."""
        content = jpeg.without_padding(frame, frame.find(_SOD.to_bytes(2)))
        place = content.index(_START) + 2
        right, bottom, left, top, *tile, _, _, components, depth = struct.unpack_from(
            ">8IHB", content, place + 6
        )
        styles = set(_coding_styles(content, place))
        levels, area = min(style[0] for style in styles), min(map(_block_area, styles))
        size, bits = (right - left, bottom - top), (depth & 127) + 1
        tiles = math.ceil(right / tile[0]) * math.ceil(bottom / tile[1])
        is_plain = components == 1 and bits <= 16 and not (left or top)
        halvings, blocks = levels if is_plain else 0, math.prod(size) / 2**area
        return cls(content, size, components, bits, depth > 127, halvings, blocks, tiles)

    @property
    def codec_bytes(self) -> float:
        """The codec works in 32 bits a sample."""
        overhead = self.blocks * _BYTES_A_BLOCK + self.tiles * _BYTES_A_TILE
        return self.components * (4 * math.prod(self.size) + overhead) + len(self.content)

    def whole(self) -> np.ndarray:
        return np.asarray(imagecodecs.jpeg2k_decode(self.content))

    def halved(self, times: int) -> np.ndarray:
        """By Pillow, as imagecodecs cannot. Raises `OSError` for streams that it cannot read."""
        image = Image.open(io.BytesIO(self.content), formats=["JPEG2000"])
        if image.mode != ("I;16" if self.bits > 8 else "L"):
            raise OSError("Pillow takes a JP2 file of 9 bits for one of 8.")
        # Pillow rounds the smaller size to the nearest, where the standard rounds it up.
        width, height = (math.ceil(side / 2**times) << times for side in self.size)
        image._size, image.reduce = (width, height), times  # type: ignore[method-assign, assignment]
        image.load()
        # It also widens the samples to 8 or 16 bits, and makes them unsigned.
        values = np.array(image, np.int32) >> (-self.bits % 8)
        return values - (1 << self.bits - 1) if self.is_signed else values


def _coding_styles(content: bytes, place: int) -> Iterator[bytes]:
    """The whole image's, and those that a component or a tile has instead (table A.15)."""
    next_tile = len(content)
    while place + 4 <= len(content):
        marker, length = struct.unpack_from(">HH", content, place)
        if marker == _EOC:
            return
        if marker in (_COD, _COC):
            yield content[place + (9 if marker == _COD else 6) : place + 2 + length]
        elif marker == _SOT:
            next_tile = place + (int.from_bytes(content[place + 6 : place + 10]) or len(content))
        place = max(next_tile, place + 2) if marker == _SOD else place + 2 + length


def _block_area(style: bytes) -> int:
    """As a power of two. Small precincts cut the code-blocks down to their own size."""
    across, down, precincts = style[1] + 2, style[2] + 2, style[5:] or b"\xff"
    return min(
        min(across, max((each & 15) - 1, 0)) + min(down, max((each >> 4) - 1, 0))
        for each in precincts[-2:]
    )
