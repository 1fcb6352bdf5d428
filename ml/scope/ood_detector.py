"""Whether an image is a frontal chest X-ray at all, and where it lies among such films.

The features come from a frozen ImageNet ResNet-18, so a population's centre outlives model
versions. They are whitened by the spread of real films, which makes a plain distance between two
points their Mahalanobis distance. `scripts/fit_ood_detector.py` makes the shipped file.
"""

from collections.abc import Iterable
from importlib.resources import files

import numpy as np
import safetensors.numpy

from ml.imaging.decoding import Pixels
from ml.refusals import NotFrontalChest
from ml.runtime import openvino
from ml.runtime.graph import Arrays
from ml.scope.populations import Point, Population

INPUT_SIZE = 128
FRONTAL_RADIUS = 52.0
"""Wider than a population's, so that a new hospital's films can still train and get covered."""
DEFECT_RADIUS = 70.0
"""Only this near to the turned or inverted films is that named as the cause."""
DEFECT_MARGIN = 4.0
"""How much nearer to the upright films a film must be. Upright ones have 9, and others under 2."""
REFERENCE_AGES = {"children": (1, 5), "adults": (18, 120)}
DEFECTS = {
    "turned_left": "It looks sideways. Turn it upright and send it again.",
    "turned_right": "It looks sideways. Turn it upright and send it again.",
    "upside_down": "It looks upside down. Turn it upright and send it again.",
    "negative": "It looks like a negative, with dark bones. Invert it and send it again.",
}


class OodDetector:
    """Out-of-distribution detection, by the distance to the films that it was fitted on."""

    def __init__(self, tensors: Arrays | None = None) -> None:
        tensors = tensors or shipped_tensors()
        self.point = openvino.scope_features(tensors, INPUT_SIZE)
        """Takes a film at `INPUT_SIZE`."""
        self._centres = {name: tensors[f"centre.{name}"] for name in (*REFERENCE_AGES, *DEFECTS)}

    def centre(self, films: Iterable[Pixels]) -> list[float]:
        """The mean point of films at `INPUT_SIZE`."""
        return _rounded(np.mean(list(self.point.each(films)), axis=0))

    def check_frontal(self, point: Point) -> None:
        """Raises unless it is the point of an upright frontal chest X-ray."""
        distances = {
            name: float(np.linalg.norm(point - centre)) for name, centre in self._centres.items()
        }
        upright = min(distances[name] for name in REFERENCE_AGES)
        defect = min(DEFECTS, key=lambda name: distances[name])
        if distances[defect] <= min(upright, DEFECT_RADIUS):
            raise NotFrontalChest(DEFECTS[defect])
        if upright > min(distances[defect] - DEFECT_MARGIN, FRONTAL_RADIUS):
            raise NotFrontalChest("It looks like another view, body part or kind of picture.")


def _rounded(centre: Point) -> list[float]:
    return [round(value, 2) for value in centre.tolist()]


def shipped_tensors() -> Arrays:
    return safetensors.numpy.load((files("ml") / "shipped/ood_detector.safetensors").read_bytes())


def reference_populations() -> list[Population]:
    """The public children and adults, as rivals to the populations that a version covers."""
    tensors = shipped_tensors()
    return [
        Population(name, int(tensors[f"images.{name}"]), _rounded(tensors[f"centre.{name}"]), ages)
        for name, ages in REFERENCE_AGES.items()
    ]
