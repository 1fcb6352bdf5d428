"""The stored pixel values, out of any of the usual transfer syntaxes (PS3.5, section 8.2).

The JPEG family goes to imagecodecs, which also reads 12-bit and lossless JPEG. pydicom's own
choices for those are under the GPL, or can abort the process on a damaged file.
"""

from contextlib import suppress
from functools import cached_property

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames

from ml.imaging import colour, jpeg, jpeg2000, wavelet
from ml.refusals import Unreadable

_NATIVE = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
_LOSSLESS_JPEG = (uid.JPEGLosslessSV1, uid.JPEGLossless)
_JPEG = (*_LOSSLESS_JPEG, *uid.JPEGLSTransferSyntaxes, uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit)
_BY_PYDICOM = (*_NATIVE, uid.RLELossless)
TRANSFER_SYNTAXES = (*_BY_PYDICOM, *uid.JPEG2000TransferSyntaxes, *_JPEG)
_MOST_CLIPPED = 0.002
"""Of the range of values, in the mean. The overshoot at sharp edges comes to far less."""


class StoredPixels:
    """A file's pixel data, checked against its tags, and decoded when it is first needed."""

    def __init__(self, dataset: Dataset) -> None:
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, _little_endian = dataset.original_encoding
            dataset.file_meta.TransferSyntaxUID = _NATIVE[bool(implicit)]
        self._dataset, self._syntax = dataset, dataset.file_meta.TransferSyntaxUID
        if dataset.SamplesPerPixel not in (1, 3) or dataset.BitsAllocated > 32:
            raise Unreadable("The DICOM image needs 1 or 3 samples a pixel, of 32 bits at most.")
        if self._syntax not in TRANSFER_SYNTAXES:
            raise Unreadable(f"The DICOM transfer syntax {self._syntax.name} is not supported.")
        self._frame = b""
        self.jpeg2000: jpeg2000.Stream | None = None
        self._samples, self._bits = dataset.SamplesPerPixel, dataset.BitsAllocated
        self._codec_bytes = 0.0
        if self._syntax not in _BY_PYDICOM:
            self._read_header()

    def _read_header(self) -> None:
        """The limits were checked on the tags, so the stream's own header must not claim more."""
        dataset, header = self._dataset, None
        self._frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
        del dataset.PixelData
        if self._syntax in _JPEG:
            header = jpeg.header(self._frame)
        else:
            self.jpeg2000 = jpeg2000.Stream.of(self._frame)
        stream = header or self.jpeg2000
        assert stream
        if stream.size != (dataset.Columns, dataset.Rows):
            raise Unreadable(
                "The DICOM file's compressed image is not the size that its tags state."
            )
        self._samples, self._bits = stream.components, stream.bits
        self._codec_bytes = stream.codec_bytes

    @property
    def bytes_to_show(self) -> float:
        """The most that decoding and drawing the whole image takes at any moment."""
        dataset = self._dataset
        pixels, width = (
            dataset.Rows * dataset.Columns,
            4 if self._bits > 16 else 1 + (self._bits > 8),
        )
        values = pixels * self._samples * width
        drawing = values + pixels * ((40 if width == 4 else 4) if self._is_grey else 9)
        return float(values + max(self._codec_bytes, drawing))

    @cached_property
    def whole(self) -> np.ndarray:
        """Rows by columns, and by red, green and blue for a colour image."""
        dataset, syntax = self._dataset, self._syntax
        if syntax in _BY_PYDICOM:
            dataset.pixel_array_options(
                index=0, raw=True, correct_unused_bits=False, view_only=syntax in _NATIVE
            )
            values = dataset.pixel_array
        else:
            values = self.jpeg2000.whole() if self.jpeg2000 else jpeg.components(self._frame)
        if values.ndim == 3:
            # The JPEG 2000 codec has undone YBR_RCT and YBR_ICT already.
            is_ycbcr = dataset.PhotometricInterpretation.startswith(("YBR_FULL", "YBR_PARTIAL"))
            return colour.as_rgb(values, is_ycbcr)
        return _significant_bits(dataset, values, syntax in (*_BY_PYDICOM, *_LOSSLESS_JPEG))

    @property
    def _is_grey(self) -> bool:
        return bool(
            self._samples == 1 and self._dataset.PhotometricInterpretation != "PALETTE COLOR"
        )

    def halved(self, times: int) -> np.ndarray | None:
        """None for colour, and for values of more bits than 16 or than the tags state."""
        if not self._is_grey or self._bits > 16:
            return None
        dataset, stream = self._dataset, self.jpeg2000
        bits, is_signed = dataset.BitsStored, dataset.PixelRepresentation == 1
        is_shifted = (dataset.get("HighBit") or 0) + 1 > bits
        band = None
        if stream and stream.halvings and stream.is_signed == is_signed and not is_shifted:
            with suppress(OSError):
                free = min(times, stream.halvings)
                band = wavelet.halved(stream.halved(free), times - free)
        band = wavelet.halved(self.whole, times) if band is None else band
        low = -(2 ** (bits - 1)) if is_signed else 0
        clipped = band.clip(low, low + 2**bits - 1)
        if np.abs(band - clipped).mean() > 2**bits * _MOST_CLIPPED:
            return None
        return clipped.astype(f"{'i' if is_signed else 'u'}{1 + (self._bits > 8)}")


def _significant_bits(dataset: Dataset, values: np.ndarray, has_spare_bits: bool) -> np.ndarray:
    """Bits Stored of them, from the High Bit down (PS3.5, section 8.1.1)."""
    bits, is_signed = dataset.BitsStored, dataset.PixelRepresentation == 1
    spare, below = 8 * values.itemsize - bits, (dataset.get("HighBit") or 0) + 1 - bits
    # A codec may have moved the bits down already, and some files misstate the High Bit.
    if 0 < below <= spare and int(values.max()) - int(values.min()) >= 2**bits:
        values = values >> below
    if is_signed and values.dtype.kind == "u":
        values, has_spare_bits = values.astype(f"i{values.itemsize}"), True
    if has_spare_bits and spare > 0 and (is_signed or values.max() >= 2**bits):
        values = values << spare
        values >>= spare
    return values
