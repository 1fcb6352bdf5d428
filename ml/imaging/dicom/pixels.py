"""The stored pixel values, out of any of the usual transfer syntaxes (PS3.5, section 8.2).

The JPEG family goes to imagecodecs, which also reads 12-bit and lossless JPEG. pydicom's own
choices for those are under the GPL, or can abort the process on a damaged file.
"""

import io
import struct
from collections.abc import Callable

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames

from ml.refusals import Unreadable

_NATIVE = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
_CODECS: dict[uid.UID, Callable[..., np.ndarray]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
_START_OF_FRAME = b"\xc0\xc1\xc2\xc3\xf7"
"""Baseline, extended, progressive, lossless and JPEG-LS (ITU-T T.81 B.1.1.3, and T.87)."""
_END_OF_IMAGE = b"\xff\xd9"


def unsupported(syntax: uid.UID) -> Unreadable:
    return Unreadable(f"The DICOM transfer syntax {syntax.name} is not supported.")


def stored_values(dataset: Dataset) -> np.ndarray:
    """Rows by columns, and by red, green and blue for a colour image."""
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _little_endian = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = _NATIVE[0 if implicit else 1]
    syntax = dataset.file_meta.TransferSyntaxUID
    if dataset.SamplesPerPixel not in (1, 3) or dataset.BitsAllocated > 32:
        raise Unreadable("The DICOM image needs 1 or 3 samples a pixel, of 32 bits at most.")
    if syntax in (*_NATIVE, uid.RLELossless):
        dataset.pixel_array_options(index=0)
        return dataset.pixel_array
    if syntax not in _CODECS:
        raise unsupported(syntax)

    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    if _END_OF_IMAGE not in frame[-256:]:  # The codecs would fill in the missing part with grey.
        raise Unreadable("The DICOM file's compressed image is truncated.")
    if _stream_size(frame, syntax) != (dataset.Columns, dataset.Rows):
        raise Unreadable("The DICOM file's compressed image is not the size that its tags state.")
    values: np.ndarray = _CODECS[syntax](frame)
    lossy_jpeg = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    if dataset.PhotometricInterpretation.startswith("YBR_FULL") and not lossy_jpeg:
        return values[..., [0, 0, 0]]  # Only that codec turns YBR into RGB, and Y is the grey.
    if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):  # It may carry the unused bits too.
        values &= min(2**dataset.BitsStored - 1, np.iinfo(values.dtype).max)
    if dataset.PixelRepresentation == 1 and values.dtype.kind == "u":
        spare = 32 - dataset.BitsStored
        values = values.astype(np.int32) << spare >> spare
    return values


def _stream_size(frame: bytes, syntax: uid.UID) -> tuple[int, int]:
    """The limits were checked on the tags, so the stream's own header must not claim more."""
    if syntax in uid.JPEG2000TransferSyntaxes:
        return Image.open(io.BytesIO(frame), formats=["JPEG2000"]).size
    place = 2
    while frame[place + 1] not in _START_OF_FRAME:
        filler = frame[place + 1] == 0xFF
        place += 1 if filler else 2 + int.from_bytes(frame[place + 2 : place + 4])
    height, width = struct.unpack_from(">HH", frame, place + 5)
    return width, height
