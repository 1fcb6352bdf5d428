"""Which part of the pixels a viewer shows, and which way up."""

import functools

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from ml.imaging.dicom.values import numbers, text
from ml.imaging.film import MIN_SIDE

_TURNS = {
    "RF": Image.Transpose.FLIP_LEFT_RIGHT,
    "LH": Image.Transpose.FLIP_TOP_BOTTOM,
    "RH": Image.Transpose.ROTATE_180,
    "FL": Image.Transpose.TRANSPOSE,
    "HR": Image.Transpose.TRANSVERSE,
    "FR": Image.Transpose.ROTATE_270,
    "HL": Image.Transpose.ROTATE_90,
}
"""Each ends as LF, the way in which a frontal chest X-ray is hung."""
_SHAPES = {"RECTANGULAR", "CIRCULAR", "POLYGONAL"}
_EDGES = ("LeftVertical", "UpperHorizontal", "RightVertical", "LowerHorizontal")


def orientation(dataset: Dataset) -> str:
    """The side of the patient that the rows run towards, and the columns (PS3.3 C.7.6.1.1.1)."""
    return "".join(each[:1] for each in text(dataset, "PatientOrientation").upper().split("\\"))


def upright(dataset: Dataset, picture: Image.Image) -> Image.Image:
    turn = _TURNS.get(orientation(dataset))
    return picture if turn is None else picture.transpose(turn)


def within_shutters(dataset: Dataset, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The pixels cropped to the display shutters (PS3.3 C.7.6.11), and which of them show."""
    shapes = {shape.strip() for shape in text(dataset, "ShutterShape").upper().split("\\")}
    scale = len(stored) / dataset.Rows
    drawn = (_opening(dataset, shape, stored.shape[1::-1], scale) for shape in shapes & _SHAPES)
    openings = [each for each in drawn if each is not None]
    if not openings:
        return stored, None
    is_open = functools.reduce(np.logical_and, openings)
    rows, columns = (np.flatnonzero(is_open.any(axis)) for axis in (1, 0))
    if min(len(rows), len(columns)) < MIN_SIDE * scale:  # Some machines write zeros for no shutter.
        return stored, None
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return stored[box], None if is_open[box].all() else is_open[box]


def _opening(
    dataset: Dataset, shape: str, size: tuple[int, int], scale: float
) -> np.ndarray | None:
    """DICOM counts from 1 and names the row first. Pillow counts from 0, and does the reverse."""

    def places(*keywords: str) -> list[float]:
        found = (number - 1 for keyword in keywords for number in numbers(dataset, keyword))
        return [min(max(number, -(2**16)), 2**16) * scale for number in found]

    mask = Image.new("1", size)
    draw, edges = ImageDraw.Draw(mask), places(*(f"Shutter{edge}Edge" for edge in _EDGES))
    circle = places("CenterOfCircularShutter", "RadiusOfCircularShutter")
    vertices = places("VerticesOfThePolygonalShutter")
    if shape == "RECTANGULAR" and len(edges) == 4 and edges[0] < edges[2] and edges[1] < edges[3]:
        draw.rectangle(edges, fill=1)
    elif shape == "CIRCULAR" and len(circle) == 3 and circle[2] > 0:
        draw.circle((circle[1], circle[0]), circle[2] + scale, fill=1)
    elif shape == "POLYGONAL" and len(vertices) >= 6 and len(vertices) % 2 == 0:
        draw.polygon(vertices[::-1], fill=1)
    else:
        return None
    return np.array(mask)
