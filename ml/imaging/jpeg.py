"""JPEG streams, in a DICOM or by themselves, beyond the 8-bit ones that Pillow reads."""

import math
import struct
from dataclasses import dataclass

import imagecodecs
import numpy as np

from ml.imaging import colour
from ml.refusals import Unreadable

_START_OF_FRAME = b"\xc0\xc1\xc2\xc3\xf7"
"""Baseline, extended, progressive, lossless and JPEG-LS (ITU-T T.81 B.1.1.3, and T.87)."""
_JPEG_LS, _APPLICATION_1 = 0xF7, 0xE1
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    """Width and height."""
    components: int
    bits: int
    is_jpeg_ls: bool
    exif: bytes
    end: int

    @property
    def codec_bytes(self) -> float:
        """A stream of several scans keeps 16 bits for each sample until its last."""
        return 2 * self.components * math.prod(self.size)


def header(stream: bytes) -> Header:
    place, exif = 2, b""
    while (marker := stream[place + 1]) not in _START_OF_FRAME:
        length = 1 if marker == 0xFF else 2 + int.from_bytes(stream[place + 2 : place + 4])
        if marker == _APPLICATION_1 and stream.startswith(b"Exif", place + 4):
            exif = stream[place + 4 : place + length]
        place += length
    bits, height, width, components = struct.unpack_from(">BHHB", stream, place + 4)
    return Header((width, height), components, bits, marker == _JPEG_LS, exif, place)


def without_padding(stream: bytes, scan: int) -> bytes:
    """`scan` is where the coded pixels begin. A codec would fill in missing ones with grey."""
    end = stream.rfind(_END_OF_IMAGE)
    if not 0 <= scan < end:
        raise Unreadable("The file's compressed image is truncated.")
    return stream[: end + len(_END_OF_IMAGE)]


def components(stream: bytes) -> np.ndarray:
    """As they are stored, with no conversion of colours."""
    found = header(stream)
    stream = without_padding(stream, stream.find(_START_OF_SCAN, found.end))
    if found.is_jpeg_ls:
        return np.asarray(imagecodecs.jpegls_decode(stream))
    space = "RGB" if found.components == 3 else None
    return np.asarray(imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space))


def decode(stream: bytes) -> np.ndarray:
    """Grey, or red, green and blue."""
    values = components(stream)
    return colour.as_rgb(values, said_to_be_ycbcr=True) if values.ndim == 3 else values
