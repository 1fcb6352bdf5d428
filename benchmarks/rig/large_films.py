"""DICOMs of the size that X-ray machines make, from one smaller film."""

import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from ml.imaging import decoding

NINE_MEGAPIXELS, FIFTEEN_MEGAPIXELS = (3000, 3000), (3520, 4280)
_CENTRE = "2000.000"


@dataclass(frozen=True)
class Codec:
    syntax: uid.UID
    encode: Callable[[np.ndarray], Any]
    decode: Callable[[bytes], Any]


CODECS = {
    "JPEG 2000": Codec(
        uid.JPEG2000Lossless,
        lambda v: imagecodecs.jpeg2k_encode(
            v, codecformat="J2K", bitspersample=12, reversible=True
        ),
        imagecodecs.jpeg2k_decode,
    ),
    "JPEG-LS": Codec(uid.JPEGLSLossless, imagecodecs.jpegls_encode, imagecodecs.jpegls_decode),
    "lossless JPEG": Codec(
        uid.JPEGLosslessSV1,
        lambda v: imagecodecs.jpeg8_encode(v, lossless=True, predictor=1, bitspersample=12),
        imagecodecs.jpeg8_decode,
    ),
}


def enlarged(source: Path, size: tuple[int, int]) -> np.ndarray:
    """In 12 bits, with noise that makes it compress as a real film does, to about a third."""
    picture = decoding.decode(source.read_bytes()).picture.resize(size, Image.Resampling.BICUBIC)
    noise = np.random.default_rng(0).integers(0, 16, size[::-1], np.uint16)
    return np.asarray(np.array(picture, np.uint16) * 16 + noise)


def dicom(pixels: np.ndarray, codec: Codec | None = None, **tags: Any) -> bytes:
    film, file = Dataset(), io.BytesIO()
    film.SOPClassUID, film.Modality = uid.ComputedRadiographyImageStorage, "CR"
    film.set_pixel_data(
        pixels, "MONOCHROME2" if pixels.ndim == 2 else "RGB", min(12, 8 * pixels.itemsize)
    )
    for keyword, value in {"WindowCenter": _CENTRE, "WindowWidth": 4096, **tags}.items():
        setattr(film, keyword, value)
    if codec:
        film.file_meta.TransferSyntaxUID = codec.syntax
        film.PixelData = encapsulate([bytes(codec.encode(pixels))])
    film.save_as(file, enforce_file_format=True)
    return file.getvalue()


def varied(content: bytes) -> Iterator[bytes]:
    """The film without end, each time in a slightly other window, so that each must be stored."""
    for turn in itertools.count():
        yield content.replace(_CENTRE.encode(), f"{1950 + turn / 4:.3f}".encode(), 1)
