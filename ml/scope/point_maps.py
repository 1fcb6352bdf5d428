"""The small functions of a film's point that the scope check has fitted.

Products go through `np.vecdot`, since `@` would wake BLAS's threads and stall on a busy machine.
"""

from dataclasses import dataclass

import numpy as np

from ml.network.layout import Arrays
from ml.scope.populations import Point


@dataclass(frozen=True)
class Perceptron:
    """A classifier with one hidden layer."""

    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    output_weight: np.ndarray
    output_bias: np.ndarray

    def logits(self, point: Point) -> np.ndarray:
        hidden = np.maximum(np.vecdot(self.hidden_weight, point) + self.hidden_bias, 0)
        return np.asarray(np.vecdot(self.output_weight, hidden) + self.output_bias)


@dataclass(frozen=True)
class Spread:
    """How upright chest films vary, over hospitals, framings and contrast curves."""

    mean: Point
    discounts: np.ndarray
    """The directions in which they vary most, each scaled by how much of it to overlook."""

    def distance(self, point: Point, centre: Point) -> float:
        """Mahalanobis distance, with every other direction taken to vary alike."""
        offset = point - centre
        squared = np.square(offset).sum() - np.square(np.vecdot(self.discounts, offset)).sum()
        return float(np.sqrt(np.maximum(squared, 0)))


def fields_of(name: str, tensors: Arrays) -> Arrays:
    """The tensors of the map stored under `name`, by field."""
    return {
        key.removeprefix(f"{name}."): tensor.astype(np.float32, order="C")
        for key, tensor in tensors.items()
        if key.startswith(f"{name}.")
    }
