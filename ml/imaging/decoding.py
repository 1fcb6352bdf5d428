"""From a file's bytes to the network's input, for training and serving alike."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from ml.imaging import film, memory, pictures
from ml.imaging.film import MAX_FILE_BYTES, DicomMetadata, Film
from ml.refusals import RefusedImage, TooLarge, Unreadable

Pixels = NDArray[np.uint8]
_DEFLATED = b"1.2.840.10008.1.2.1.99"


def network_input(decoded: Film, size: int) -> Pixels:
    """The film as `size` by `size` grey levels.

    It is stretched, not padded: in the Kermany set the aspect ratio gives the class away.
    """
    assert decoded.is_whole or is_quick_enough(size), "It was decoded quickly."
    picture = decoded.reduced if is_quick_enough(size) else decoded.picture
    return np.array(picture.resize((size, size), Image.Resampling.BICUBIC))


def is_quick_enough(size: int) -> bool:
    """Whether a film that was decoded `quickly` gives the input of this size."""
    return size <= film.USUAL_SIDE


def read_file(path: Path) -> bytes:
    with _opened(path) as file:
        return read_within_limit(file)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise Unreadable(f"{error.strerror}.") from None


@contextmanager
def holding_stored(path: Path, digest: str) -> Iterator[bytes]:
    """For threads that work side by side: it waits until there is memory for the file."""
    with _opened(path) as file:
        room = room_for(file)
    with room, memory.however_large():
        yield read_stored(path, digest)


def room_for(file: BinaryIO) -> AbstractContextManager[None]:
    """A deflated DICOM may grow to the limit, however small it is."""
    file.seek(0)
    is_deflated = _DEFLATED in file.read(4096)
    return memory.for_file(MAX_FILE_BYTES if is_deflated else file.seek(0, io.SEEK_END))


def read_stored(path: Path, digest: str) -> bytes:
    """A damaged file can still decode, to another picture."""
    content = read_file(path)
    if hashlib.sha256(content).hexdigest() != digest:
        raise Unreadable("The file has changed since it was stored.")
    return content


def read_within_limit(file: BinaryIO) -> bytes:
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise TooLarge(film.FILE_TOO_LARGE)
    file.seek(0)
    return file.read()


def decode(content: bytes, quickly: bool = False) -> Film:
    """`quickly` leaves a large grey DICOM at the size of its overview, for the same input."""
    if not content:
        raise Unreadable("The file is empty.")
    if content.startswith(b"%PDF"):
        raise Unreadable("The file is not an image but a PDF. Send the X-ray itself.")
    with as_refusals():
        if not _is_dicom(content):
            return pictures.read(content)
        from ml.imaging import dicom  # Here, so that training on pictures runs without pydicom.

        return dicom.read(content, quickly)


def preview(content: bytes, side: int) -> Image.Image:
    """A stored film's picture. It is smaller where that is quicker, but not below `side`."""
    if not _is_dicom(content):
        return decode(content).picture
    from ml.imaging import dicom

    with as_refusals():
        return dicom.preview(content, side)


def read_metadata(content: bytes) -> DicomMetadata | None:
    """A DICOM's tags without decoding its pixels. None for any other file."""
    from ml.imaging import dicom

    with as_refusals():
        return dicom.read_metadata(content) if _is_dicom(content) else None


@contextmanager
def as_refusals() -> Iterator[None]:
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
    except Exception:  # Parsers raise nearly anything on a damaged file.
        raise Unreadable("The image is truncated or damaged. Export it again.") from None


def _is_dicom(content: bytes) -> bool:
    """Old archives leave out the preamble, and begin with a tag of group 0002 or 0008."""
    return content[128:132] == b"DICM" or content[:2] in (b"\x02\x00", b"\x08\x00")
