"""Whether an image is an upright frontal chest X-ray, of what age, and near which films.

A film's point comes from a frozen ImageNet ResNet-18 and never changes, so a population's centre
outlives model versions. Every check is a small function of that point, which
`scripts/fit_ood_detector.py` fits and `scripts/measure_ood_detector.py` measures.
"""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
import safetensors.numpy

from ml.network.layout import Arrays
from ml.refusals import NotFrontalChest
from ml.runtime import openvino
from ml.runtime.openvino import CompiledNetwork
from ml.scope.age_bands import AgeBand
from ml.scope.point_maps import Perceptron, Spread, fields_of
from ml.scope.populations import Point

SHIPPED = files("ml") / "shipped/ood_detector.safetensors"
INPUT_SIZE = 128
KINDS = ("upright", "sideways", "upside_down", "negative", "other")
"""The classes of the `kind` perceptron, in order."""
APPARENT_BANDS = (AgeBand.YOUNG_CHILD, AgeBand.OLDER_CHILD, AgeBand.ADULT)
"""The classes of the `age` perceptron, in order. We have no infants to fit on."""

LEAST_MARGIN = 4.0
"""Log-odds of an upright chest. Well above even, since the other images in the fit were made up."""
USUAL_DISTANCE = 35.0
DOUBT_PER_DISTANCE = 0.25
"""A classifier is unreliable far from what it has seen, so unusual images need better odds."""
REACH = 56.0
"""How far from its centre a population reaches. Half of all films lie within about 32."""
YOUNG_CHILD_COSTS = (0.5, 1.5)
"""Of taking an older child, and an adult, for a young child. The opposite mistake costs 1."""

DEFECTS = {
    "sideways": "It looks sideways. Turn it upright and send it again.",
    "upside_down": "It looks upside down. Turn it upright and send it again.",
    "negative": "It looks like a negative, with dark bones. Invert it and send it again.",
}
DEFECT_MARGIN = 6.0
DEFECT_REACH = 90.0
"""A defect is named only this surely and this near, since turning a photograph would not help."""


class OodDetector:
    """Out-of-distribution detection, by a film's pixels alone."""

    def __init__(self, tensors: Arrays | None = None, point: CompiledNetwork | None = None) -> None:
        """`point` is that of the same tensors, if it has been compiled already."""
        tensors = tensors or shipped_tensors()
        self.point = point or openvino.scope_features(tensors, INPUT_SIZE)
        """Takes a film at `INPUT_SIZE`."""
        self._kind = Perceptron(**fields_of("kind", tensors))
        self._age = Perceptron(**fields_of("age", tensors))
        self._spread = Spread(**fields_of("spread", tensors))

    def check_frontal(self, point: Point) -> None:
        """Raises unless it is the point of an upright frontal chest X-ray."""
        if not self.frontal_margin(point) >= LEAST_MARGIN:
            raise NotFrontalChest(self._cause(point))

    def frontal_margin(self, point: Point) -> float:
        """The log-odds of an upright frontal chest, less the doubt about an unusual image."""
        unusual = max(self._spread.distance(point, self._spread.mean) - USUAL_DISTANCE, 0)
        return _log_odds(self._kind.logits(point), "upright") - DOUBT_PER_DISTANCE * unusual

    def apparent_age(self, point: Point) -> AgeBand:
        """For a frontal chest X-ray whose record has no age. It is never `INFANT`."""
        young, older, adult = self._age.logits(point)
        if young > np.logaddexp(*(np.log(YOUNG_CHILD_COSTS) + np.array([older, adult]))):
            return AgeBand.YOUNG_CHILD
        return AgeBand.OLDER_CHILD if np.logaddexp(young, older) > adult else AgeBand.ADULT

    def is_near(self, point: Point, centre: Sequence[float]) -> bool:
        """Whether a film is within reach of the population with this mean point.

        The usual differences between hospitals, ages and machines count for little here.
        """
        return self._spread.distance(point, np.asarray(centre, np.float32)) <= REACH

    def _cause(self, point: Point) -> str:
        if self._spread.distance(point, self._spread.mean) <= DEFECT_REACH:
            logits = self._kind.logits(point)
            for defect, cause in DEFECTS.items():
                if _log_odds(logits, defect) >= DEFECT_MARGIN:
                    return cause
        return "It looks like another view, body part or kind of picture."


def _log_odds(logits: np.ndarray, kind: str) -> float:
    index = KINDS.index(kind)
    return float(logits[index] - np.logaddexp.reduce(np.delete(logits, index)))


def shipped_tensors() -> Arrays:
    return safetensors.numpy.load(SHIPPED.read_bytes())
