"""Ordinary picture files: JPEG, PNG, TIFF, BMP and WebP."""

import io

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile

from ml.imaging import colour, film, memory
from ml.imaging.film import Film
from ml.refusals import Unreadable

PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_PNG_BIT_DEPTH = 24
"""Its place in the file."""
_EXIF_TURNS = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}


def read(content: bytes) -> Film:
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        if not content.startswith(_JPEG_SIGNATURE):
            raise
        return _read_unusual_jpeg(content)
    film.check_dimensions(*image.size)
    if _has_several_frames(image):
        raise Unreadable(film.SEVERAL_FRAMES)
    is_deep_colour = _is_deep_colour(image, content)
    with memory.for_pixels(image.width * image.height * _bytes_a_pixel(image, is_deep_colour)):
        if is_deep_colour:
            return _upright(_deep_luma(image, content), image.getexif())
        image.load()  # This turns a TIFF, and takes the orientation out of its tags.
        if not (image.format == "JPEG" and image.mode == "RGB" and colour.is_far_from_grey(image)):
            exif, image = image.getexif(), _in_8_bits(image)
            return _upright(image, exif)
        image.close()
    return _read_unusual_jpeg(content)


def _bytes_a_pixel(image: Image.Image, is_deep_colour: bool) -> int:
    """The most that decoding takes at any moment. Pillow keeps a colour pixel in four bytes."""
    if image.format == "WEBP":
        return 20
    return 5 if image.mode in ("1", "L") else 14 if is_deep_colour else 13


def _upright(picture: Image.Image, exif: Image.Exif) -> Film:
    """Not Pillow's `exif_transpose`, which rewrites every tag and fails on a mistyped one."""
    if (turn := _EXIF_TURNS.get(str(exif.get(Base.Orientation)))) is not None:
        picture = picture.transpose(turn)
    return Film.of(picture)


def _read_unusual_jpeg(content: bytes) -> Film:
    """One of more than 8 bits, or whose markers misstate its colour space."""
    from ml.imaging import jpeg  # Here, so that training on pictures runs without imagecodecs.

    header, exif = jpeg.header(content), Image.Exif()
    film.check_dimensions(*header.size)
    exif.load(header.exif)
    with memory.for_pixels(2.25 * header.codec_bytes):
        return _upright(film.picture_of(jpeg.decode(content)), exif)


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
    import imagecodecs

    decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode
    samples = decode(content)
    if image.getexif().get(Base.PlanarConfiguration) == 2:
        samples = np.moveaxis(samples, 0, -1)
    return film.picture_of(samples)


def _in_8_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow inverts a white-is-zero TIFF only up to 8 bits.
        tags = image.tag_v2 if isinstance(image, TiffImageFile) else {}
        sign = -1 if tags.get(Base.PhotometricInterpretation) == 0 else 1
        return film.stretched_picture(
            image.height, image.width, lambda r: sign * np.array(film.rows_of(image, r), np.float32)
        )
    if image.has_transparency_data:
        shown = Image.new("RGB", image.size)
        for rows in memory.strips(image.height, image.width):
            strip = film.rows_of(image, rows).convert("RGBA")
            lightbox = Image.new("RGBA", strip.size, "black")
            shown.paste(Image.alpha_composite(lightbox, strip), (0, rows.start))
        return shown
    return image
