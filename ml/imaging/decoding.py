"""From a file's bytes to the network's input, for training and serving alike."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile

from ml.imaging import film
from ml.imaging.film import MAX_FILE_BYTES, DicomMetadata, Film
from ml.refusals import RefusedImage, TooLarge, Unreadable

PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_PNG_BIT_DEPTH = 24
"""Its place in the file."""

Pixels = NDArray[np.uint8]


def network_input(decoded: Film, size: int) -> Pixels:
    """The film as `size` by `size` grey levels.

    It is stretched, not padded: in the Kermany set the aspect ratio gives the class away.
    """
    picture = decoded.reduced if size <= film.USUAL_SIDE else decoded.picture
    return np.array(picture.resize((size, size), Image.Resampling.BICUBIC))


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return read_within_limit(file)
    except OSError as error:
        raise Unreadable(f"{error.strerror}.") from None


def read_within_limit(file: BinaryIO) -> bytes:
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise TooLarge(film.FILE_TOO_LARGE)
    file.seek(0)
    return file.read()


def decode(content: bytes) -> Film:
    if not content:
        raise Unreadable("The file is empty.")
    if content.startswith(b"%PDF"):
        raise Unreadable("The file is not an image but a PDF. Send the X-ray itself.")
    with _as_refusals():
        if not _is_dicom(content):
            return Film(_read_picture(content))
        from ml.imaging import dicom  # Here, so that training on pictures runs without pydicom.

        return dicom.read(content)


def read_metadata(content: bytes) -> DicomMetadata | None:
    """A DICOM's tags without decoding its pixels. None for any other file."""
    from ml.imaging import dicom

    with _as_refusals():
        return dicom.read_metadata(content) if _is_dicom(content) else None


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise Unreadable(
            "The file is not an image, or is cut short. "
            "Send a DICOM, JPEG, PNG, TIFF, BMP or WebP file."
        ) from None
    except Image.DecompressionBombError:
        raise TooLarge(film.TOO_MANY_PIXELS) from None
    except (RefusedImage, MemoryError, ImportError):
        raise
    except Exception as error:  # Parsers raise nearly anything on a damaged file.
        raise Unreadable(f"The image is truncated or damaged ({error}).") from None


def _is_dicom(content: bytes) -> bool:
    """Old archives leave out the preamble, and begin with a tag of group 0002 or 0008."""
    return content[128:132] == b"DICM" or content[:2] in (b"\x02\x00", b"\x08\x00")


def _read_picture(content: bytes) -> Image.Image:
    image: Image.Image = Image.open(io.BytesIO(content), formats=PILLOW_FORMATS)
    film.check_dimensions(*image.size)
    if _has_several_frames(image):
        raise Unreadable(film.SEVERAL_FRAMES)
    if _is_deep_colour(image, content):
        image = _deep_luma(image, content)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return _deep_to_grey(image)
    if image.has_transparency_data:
        lightbox = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(lightbox, image.convert("RGBA")).convert("L")
    image.load()
    return image if image.mode == "L" else image.convert("L")


def _has_several_frames(image: Image.Image) -> bool:
    """Previews do not count: a JPEG's further frames (MPO), or a TIFF's reduced second page."""
    if isinstance(image, TiffImageFile) and image.is_animated:
        image.seek(1)
        reduced = image.tag_v2.get(Base.NewSubfileType, 0) & 1
        image.seek(0)
        return not reduced
    return image.format != "MPO" and getattr(image, "is_animated", False)


def _is_deep_colour(image: Image.Image, content: bytes) -> bool:
    if isinstance(image, TiffImageFile):
        return image.mode in ("RGB", "RGBA") and 16 in image.tag_v2[Base.BitsPerSample]
    return image.format == "PNG" and len(image.getbands()) > 1 and content[_PNG_BIT_DEPTH] == 16


def _deep_luma(image: Image.Image, content: bytes) -> Image.Image:
    """Pillow keeps the top 8 bits of 16-bit colour, which leaves a 12-bit film nearly black."""
    import imagecodecs  # Here, for the same reason as pydicom.

    samples = (imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode)(
        content
    )
    if image.getexif().get(Base.PlanarConfiguration) == 2:
        samples = np.moveaxis(samples, 0, -1)
    bands = samples.shape[-1]
    luma = samples[..., :3] @ film.LUMA if bands > 2 else samples[..., 0].astype(np.float32)
    if bands in (2, 4):
        luma *= samples[..., -1] / np.float32(65535)
    grey = Image.fromarray(luma)
    grey.getexif()[Base.Orientation] = image.getexif().get(Base.Orientation, 1)
    return grey


def _deep_to_grey(image: Image.Image) -> Image.Image:
    """Pillow would clip deep images to white, and their headers rarely say which bits are used."""
    values = np.array(image, dtype=np.float32)
    # Pillow inverts a white-is-zero TIFF only up to 8 bits.
    if isinstance(image, TiffImageFile) and image.tag_v2.get(Base.PhotometricInterpretation) == 0:
        values *= -1
    return film.grey_picture(film.stretched(values))
