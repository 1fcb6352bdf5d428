"""DICOM files: what their tags say of the patient, and the picture that a viewer would show."""

import hashlib
import io
import warnings
import zlib
from typing import BinaryIO

import pydicom
from PIL import Image
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble

from ml.imaging import film, memory, wavelet
from ml.imaging.dicom import display, metadata
from ml.imaging.dicom.pixels import StoredPixels
from ml.imaging.film import DicomMetadata, Film
from ml.refusals import TooLarge, Unreadable

# Real files break the standard in small ways, and pydicom's warnings quote the patient's fields.
warnings.filterwarnings("ignore", module="pydicom")
pydicom.config.logger.disabled = True


def read_metadata(content: bytes) -> DicomMetadata:
    return metadata.read(parse(io.BytesIO(content), stop_before_pixels=True))


def read(content: bytes, quickly: bool) -> Film:
    dataset, stored = _open(content)
    halvings = _halvings(dataset, film.OVERVIEW_SIDE)
    with memory.for_pixels(stored.bytes_to_show):
        overview = _smaller(dataset, stored, halvings, centred=True) if halvings > 1 else None
        if overview and min(overview.size) <= film.USUAL_SIDE:  # Its shutters leave little.
            overview = None
        stream, said = None, metadata.read(dataset)
        if overview and stored.jpeg2000:
            stream = hashlib.sha256(stored.jpeg2000.content + overview.tobytes()).hexdigest()
            if quickly:
                return Film(overview, said, said.rendition, None, stream, is_whole=False)
        return Film.of(display.picture(dataset, stored.whole), said, overview, stream)


def preview(content: bytes, side: int) -> Image.Image:
    dataset, stored = _open(content)
    halvings = _halvings(dataset, side) if stored.jpeg2000 else 0
    with memory.for_pixels(stored.bytes_to_show):
        smaller = _smaller(dataset, stored, halvings, centred=False) if halvings else None
        return (smaller or display.picture(dataset, stored.whole)).convert("L")


def _open(content: bytes) -> tuple[pydicom.Dataset, StoredPixels]:
    dataset = parse(io.BytesIO(content))
    if "PixelData" not in dataset:
        raise Unreadable("The DICOM file holds no image, or is cut short.")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise Unreadable(film.SEVERAL_FRAMES)
    film.check_dimensions(dataset.Columns, dataset.Rows)
    return dataset, StoredPixels(dataset)


def _halvings(dataset: pydicom.Dataset, side: int) -> int:
    """As many as leave both sides at least this long."""
    return max(int(min(dataset.Rows, dataset.Columns) // side).bit_length() - 1, 0)


def _smaller(
    dataset: pydicom.Dataset, stored: StoredPixels, halvings: int, centred: bool
) -> Image.Image | None:
    if (values := stored.halved(halvings)) is None:
        return None
    if centred:
        values = wavelet.centred(values, halvings, dataset.Columns, dataset.Rows)
    try:
        return display.picture(dataset, values)
    except display.NeedsEveryPixel:
        return None


def parse(file: BinaryIO, stop_before_pixels: bool = False) -> pydicom.Dataset:
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        file.seek(0)
        return pydicom.dcmread(file, force=True, stop_before_pixels=stop_before_pixels)
    # pydicom would inflate it however large it grew.
    inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), film.MAX_FILE_BYTES + 1)
    if len(inflated) > film.MAX_FILE_BYTES:
        raise TooLarge(f"{film.FILE_TOO_LARGE[:-1]} once it is inflated.")
    dataset = read_dataset(io.BytesIO(inflated), False, True)
    dataset.file_meta = FileMetaDataset(meta)
    return dataset
