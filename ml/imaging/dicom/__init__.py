"""DICOM files: what their tags say of the patient, and the picture that a viewer would show."""

import io
import warnings

import pydicom
from pydicom import uid

from ml.imaging import film
from ml.imaging.dicom import display, metadata, pixels
from ml.imaging.film import DicomMetadata, Film
from ml.refusals import Unreadable

# Real files break the standard in small ways, and pydicom's warnings quote the patient's fields.
warnings.filterwarnings("ignore", module="pydicom")
pydicom.config.logger.disabled = True


def read_metadata(content: bytes) -> DicomMetadata:
    return metadata.read(_parse(content, stop_before_pixels=True))


def read(content: bytes) -> Film:
    dataset = _parse(content)
    if "PixelData" not in dataset:
        raise Unreadable("The DICOM file holds no image, or is cut short.")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise Unreadable(film.SEVERAL_FRAMES)
    film.check_dimensions(dataset.Columns, dataset.Rows)
    picture = display.picture(dataset, pixels.stored_values(dataset))
    return Film(picture, metadata.read(dataset))


def _parse(content: bytes, stop_before_pixels: bool = False) -> pydicom.Dataset:
    # pydicom would inflate the whole file, however large, before any limit could be checked.
    if uid.DeflatedExplicitVRLittleEndian.encode() in content[:2048]:
        raise pixels.unsupported(uid.DeflatedExplicitVRLittleEndian)
    return pydicom.dcmread(io.BytesIO(content), force=True, stop_before_pixels=stop_before_pixels)
