"""From stored values to brightness: the modality LUT, one VOI step, one inversion (PS3.4 N.2)."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from ml.imaging import film
from ml.imaging.dicom import geometry
from ml.imaging.dicom.values import first_item, numbers, text
from ml.imaging.memory import by_strips

_SAMPLED_PIXELS, _MOST_WINDOWS = 20_000, 8
_LEAST_UNCLIPPED, _LEAST_CONTRAST = 0.25, 0.125
"""Of the film's pixels, and of the grey scale. A window that gives less was made for another."""
_BLACK = 0.02

PlaceOf = Callable[[np.ndarray], np.ndarray]


class NeedsEveryPixel(Exception):
    """The image cannot be drawn rightly from a smaller copy of its stored values."""


def picture(dataset: Dataset, stored: np.ndarray) -> Image.Image:
    """Cropped and upright, and in colour if the image is. `stored` may be a smaller copy."""
    is_whole = stored.shape[:2] == (dataset.Rows, dataset.Columns)
    stored, is_open = geometry.within_shutters(dataset, stored)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = _from_palette(dataset, stored)
    # A window on a colour image is a leftover, and does not apply.
    is_colour = stored.ndim == 3
    shown = film.picture_of(stored) if is_colour else _grey(dataset, stored, is_open, is_whole)
    if is_open is not None:
        shown.paste(0, mask=Image.fromarray(~is_open))
    return geometry.upright(dataset, shown)


def _from_palette(dataset: Dataset, stored: np.ndarray) -> np.ndarray:
    levels, place_of = _levels(stored)
    rgb = apply_color_lut(levels, dataset)[..., :3]
    if rgb.dtype != np.uint8:
        rgb = film.grey_levels(rgb / np.float32(rgb.max() or 1))
    return _looked_up(rgb, stored, place_of)


def _grey(
    dataset: Dataset, stored: np.ndarray, is_open: np.ndarray | None, is_whole: bool
) -> Image.Image:
    """The steps are taken once for each stored value, and make one lookup table."""
    levels, place_of = _levels(stored)
    padding, values = _padding(dataset, levels), _modality(dataset, levels)
    exposed = stored.ravel() if is_open is None else stored[is_open]
    if padding.any() and not (is_padding := _padding(dataset, exposed)).all():
        exposed = exposed[~is_padding]
    first, last = place_of(np.array([exposed.min(), exposed.max()])).tolist()
    sample = place_of(exposed[:: len(exposed) // _SAMPLED_PIXELS + 1])
    windowed = _of_interest(dataset, values, sample[(first < sample) & (sample < last)])
    brightness = _exposed_range(values, first, last) if windowed is None else windowed
    # A DX image says both, and means one inversion.
    is_inverse = text(dataset, "PresentationLUTShape") == "INVERSE"
    if dataset.PhotometricInterpretation == "MONOCHROME1" or is_inverse:
        brightness = 1 - brightness
    # In a smaller copy the padding blends into the film, which shows unless it is black anyway.
    if not is_whole and padding.any() and (windowed is None or brightness[padding].max() > _BLACK):
        raise NeedsEveryPixel
    return Image.fromarray(_looked_up(film.grey_levels(brightness * ~padding), stored, place_of))


def _levels(stored: np.ndarray) -> tuple[np.ndarray, PlaceOf]:
    """The values in order, and how to find any pixel's place among them."""
    low, high = int(stored.min()), int(stored.max())
    if high - low >= 2**16:
        levels = np.unique(stored)
        return levels, levels.searchsorted
    return np.arange(low, high + 1).astype(stored.dtype), lambda some: np.subtract(
        some, low, dtype=np.intp
    )


def _looked_up(table: np.ndarray, stored: np.ndarray, place_of: PlaceOf) -> np.ndarray:
    height, width = stored.shape
    return by_strips(height, width, lambda rows: table.take(place_of(stored[rows]), 0, mode="clip"))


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
    slope = next(iter(numbers(dataset, "RescaleSlope")), 0) or 1
    intercept = next(iter(numbers(dataset, "RescaleIntercept")), 0)
    if (slope, intercept) == (1, 0):
        return stored
    return stored.astype(np.float32) * slope + intercept


def _of_interest(dataset: Dataset, values: np.ndarray, sample: np.ndarray) -> np.ndarray | None:
    """By the first VOI LUT or window that shows the film (PS3.3 C.11.2).

    The sample lacks the extremes: the background and the collimator, which a window may cut off.
    """
    windows = _windows(dataset, values)
    return next((each for each in windows if not len(sample) or _shows_film(each[sample])), None)


def _exposed_range(values: np.ndarray, first: int, last: int) -> np.ndarray:
    if values.dtype == np.uint8:
        return np.asarray(values / np.float32(255))
    values = values.astype(np.float32)
    return film.stretched(values, values[first : last + 1].min(), values[first : last + 1].max())


def _shows_film(brightness: np.ndarray) -> bool:
    is_unclipped = (brightness.min() < brightness) & (brightness < brightness.max())
    dark, bright = np.percentile(brightness, [2, 98])
    return bool(is_unclipped.mean() >= _LEAST_UNCLIPPED and bright - dark >= _LEAST_CONTRAST)


def _windows(dataset: Dataset, values: np.ndarray) -> Iterator[np.ndarray]:
    """Not pydicom's `apply_voi_lut`, which gives a negative when the rescale slope is negative."""
    if table := _lookup_table(dataset, "VOILUTSequence"):
        # By the bits that its entries use: tables of 12 bits often declare 16.
        bits = max(int(table[0].max()).bit_length(), 8)
        yield _look_up(values, *table) / np.float32(2**bits - 1)
    values, function = values.astype(np.float32), text(dataset, "VOILUTFunction") or "LINEAR"
    centres, widths = numbers(dataset, "WindowCenter"), numbers(dataset, "WindowWidth")
    for centre, width in zip(centres[:_MOST_WINDOWS], widths, strict=False):
        if function not in ("SIGMOID", "LINEAR_EXACT"):
            centre, width = centre - 0.5, width - 1
        if width > 0:
            steps = (values - centre) / width
            yield (
                0.5 + np.tanh(2 * steps) / 2 if function == "SIGMOID" else (steps + 0.5).clip(0, 1)
            )


def _lookup_table(dataset: Dataset, keyword: str) -> tuple[np.ndarray, int] | None:
    """The entries of a sequence's first table, and the value that the first of them stands for."""
    item = first_item(dataset, keyword)
    if not item.get("LUTDescriptor") or not item.get("LUTData"):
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
