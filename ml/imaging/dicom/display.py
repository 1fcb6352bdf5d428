"""From stored values to brightness: the modality LUT, one VOI step, one inversion (PS3.4 N.2)."""

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from ml.imaging import film


def picture(dataset: Dataset, stored: np.ndarray) -> Image.Image:
    photometric = dataset.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)[..., :3]
    if stored.ndim == 3:  # A window on a colour image is a leftover, and does not apply.
        luma = stored @ film.LUMA
        return film.grey_picture(luma / 255 if stored.dtype == np.uint8 else film.stretched(luma))

    exposed = ~_padding(dataset, stored)
    brightness = _of_interest(dataset, _modality(dataset, stored), exposed)
    # A DX image says both, and means one inversion.
    if photometric == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        brightness = 1 - brightness
    return film.grey_picture(brightness * exposed)


def _padding(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    """PS3.3 C.7.5.1.1.2."""
    first = dataset.get("PixelPaddingValue")
    if not isinstance(first, int):
        return np.zeros(stored.shape, bool)
    last = dataset.get("PixelPaddingRangeLimit")
    ends = np.array([first, last if isinstance(last, int) else first])
    if dataset.PixelRepresentation == 1:
        ends = ends.astype(np.int16)  # Often written unsigned, as 63536 for -2000.
    return np.asarray((ends.min() <= stored) & (stored <= ends.max()))


def _modality(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    """PS3.3 C.11.1."""
    if table := _lookup_table(dataset, "ModalityLUTSequence"):
        return _look_up(stored, *table)
    slope, intercept = (
        _first(dataset, "RescaleSlope") or 1,
        _first(dataset, "RescaleIntercept") or 0,
    )
    if (slope, intercept) == (1, 0):
        return stored
    return stored.astype(np.float32) * slope + intercept


def _of_interest(dataset: Dataset, values: np.ndarray, exposed: np.ndarray) -> np.ndarray:
    """The first VOI LUT, or else the first window, or else the exposed range (PS3.3 C.11.2).

    Not pydicom's `apply_voi_lut`, which returns a negative when the rescale slope is negative.
    """
    if table := _lookup_table(dataset, "VOILUTSequence"):
        # By the bits that its entries use: tables of 12 bits often declare 16.
        bits = max(int(table[0].max()).bit_length(), 8)
        return np.asarray(_look_up(values, *table) / np.float32(2**bits - 1))
    centre, width = (_first(dataset, tag) for tag in ("WindowCenter", "WindowWidth"))
    function = dataset.get("VOILUTFunction") or "LINEAR"
    if centre is None or width is None or width <= (function == "LINEAR"):
        return (
            values / np.float32(255)
            if values.dtype == np.uint8
            else film.stretched(values.astype(np.float32), exposed)
        )
    values = values.astype(np.float32)
    if function == "SIGMOID":
        return np.asarray(0.5 + np.tanh(2 * (values - centre) / width) / 2)
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, width - 1
    return np.asarray(((values - centre) / width + 0.5).clip(0, 1))


def _lookup_table(dataset: Dataset, keyword: str) -> tuple[np.ndarray, int] | None:
    """The entries of a sequence's first table, and the value that the first of them stands for."""
    item = next(iter(dataset.get(keyword) or []), None)
    if item is None or not item.get("LUTDescriptor") or not item.get("LUTData"):
        return None
    (length, first, _bits), data = item.LUTDescriptor, item.LUTData
    if isinstance(data, bytes):
        _implicit, little_endian = dataset.original_encoding
        word = "<u2" if little_endian else ">u2"
        data = np.frombuffer(data, np.uint8 if len(data) < 2 * (length or 2**16) else word)
    return np.array(data, np.uint16, ndmin=1), first


def _look_up(values: np.ndarray, entries: np.ndarray, first: int) -> np.ndarray:
    if first >= 2**15 and values.min() < 0:  # A signed value, written unsigned.
        first -= 2**16
    return np.asarray(entries.take(np.rint(values).astype(np.int32) - first, mode="clip"))


def _first(dataset: Dataset, keyword: str) -> float | None:
    """These tags are optional, so one that is empty or malformed counts as absent."""
    try:
        element = dataset[keyword]
        number = float(element.value[0] if element.VM > 1 else element.value)
    except (KeyError, TypeError, ValueError):
        return None
    return number if np.isfinite(number) else None
