"""DICOM files: what their tags say of the patient, and the picture that a viewer would show."""

import hashlib
import io
import warnings
import zlib
from typing import BinaryIO

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble

from ml.imaging import film, memory, wavelet
from ml.imaging.dicom import display, metadata
from ml.imaging.dicom.pixels import StoredPixels
from ml.imaging.film import DicomMetadata, Film, Overview
from ml.refusals import TooLarge, Unreadable

# Real files break the standard in small ways, and pydicom's warnings quote the patient's fields.
warnings.filterwarnings("ignore", module="pydicom")
pydicom.config.logger.disabled = True


def read_metadata(content: bytes) -> DicomMetadata:
    return metadata.read(parse(io.BytesIO(content), stop_before_pixels=True))


def read(content: bytes, quickly: bool) -> Film:
    dataset, stored = _open(content)
    halvings, said = _halvings(dataset, film.OVERVIEW_SIDE), metadata.read(dataset)
    with memory.for_pixels(stored.bytes_to_show):
        overview = _overview(dataset, stored, halvings) if halvings > 1 else None
        if overview and quickly:
            return Film(overview.picture, said, said.rendition, overview, is_whole=False)
        return Film.of(display.picture(dataset, stored.whole), said, overview)


def preview(content: bytes, side: int) -> Image.Image:
    dataset, stored = _open(content)
    halvings = _halvings(dataset, side) if stored.jpeg2000 else 0
    with memory.for_pixels(stored.bytes_to_show):
        values = stored.halved(halvings) if halvings else None
        smaller = None if values is None else _drawn(dataset, values)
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


def _overview(dataset: pydicom.Dataset, stored: StoredPixels, halvings: int) -> Overview | None:
    if (values := stored.halved(halvings)) is None:
        return None
    picture = _drawn(dataset, wavelet.centred(values, halvings, dataset.Columns, dataset.Rows))
    if picture is None or min(picture.size) <= film.USUAL_SIDE:  # Its shutters may leave little.
        return None
    return Overview(picture, hashlib.sha256(values.tobytes() + picture.tobytes()).hexdigest())


def _drawn(dataset: pydicom.Dataset, values: np.ndarray) -> Image.Image | None:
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
