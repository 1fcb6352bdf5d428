"""Whether an image is a frontal chest X-ray at all, and where it lies among such films.

The features come from a frozen ImageNet ResNet-18, so a population's centre outlives model
versions. They are whitened by the spread of real films, which makes a plain distance between two
points their Mahalanobis distance. `scripts/fit_guard.py` makes the shipped file.
"""

import functools
from importlib.resources import files

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.dataset import Dataset, Progress, ignore_progress
from ml.network import SEResNet18, Weights, standardise
from ml.refusals import NotFrontalChest
from ml.scope import Point, Population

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


class Features(nn.Module):
    """ResNet-18's first three stages, pooled by quadrant so that the layout counts too."""

    def __init__(self) -> None:
        super().__init__()
        resnet = SEResNet18(norm_layer=nn.BatchNorm2d, se_layer=nn.Identity)
        self.conv1, self.bn1, self.pool = resnet.conv1, resnet.bn1, resnet.pool
        self.layer1, self.layer2, self.layer3 = resnet.layer1, resnet.layer2, resnet.layer3
        self.eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def forward(self, images: Tensor) -> Tensor:
        features = self.pool(self.bn1(self.conv1(standardise(images))).relu_())
        features = self.layer3(self.layer2(self.layer1(features)))
        return functional.adaptive_avg_pool2d(features, 2).flatten(1)


class Guard:
    def __init__(self, tensors: Weights) -> None:
        self._features = Features()
        self._features.load_state_dict(
            {name: tensors[name] for name in self._features.state_dict()}
        )
        self._whitening = tensors["whitening"].float()
        self._centres = {
            name: tensors[f"centre.{name}"].numpy() for name in (*REFERENCE_AGES, *DEFECTS)
        }
        self.references = [
            Population(name, int(tensors[f"images.{name}"]), _rounded(self._centres[name]), ages)
            for name, ages in REFERENCE_AGES.items()
        ]

    def points(self, images: Tensor) -> Point:
        """For a batch at `INPUT_SIZE`, with grey levels from 0 to 1."""
        points: Point = (self._features(images) @ self._whitening).numpy()
        return points

    def centre(self, dataset: Dataset, progress: Progress = ignore_progress) -> list[float]:
        """The mean point of a data set at `INPUT_SIZE`."""
        sums = [self.points(images).sum(axis=0) for images in dataset.batches(progress)]
        return _rounded(np.sum(sums, axis=0) / len(dataset))

    def check_frontal(self, point: Point, doubt: float = 0) -> None:
        """Raises unless it is an upright frontal chest X-ray's, with `doubt` to spare."""
        distances = {
            name: float(np.linalg.norm(point - centre)) for name, centre in self._centres.items()
        }
        upright = min(distances[name] for name in REFERENCE_AGES) + doubt
        defect = min(DEFECTS, key=lambda name: distances[name])
        if distances[defect] <= min(upright, DEFECT_RADIUS):
            raise NotFrontalChest(DEFECTS[defect])
        if upright > min(distances[defect] - DEFECT_MARGIN, FRONTAL_RADIUS):
            raise NotFrontalChest("It looks like another view, body part or kind of picture.")


def _rounded(centre: Point) -> list[float]:
    return [round(value, 2) for value in centre.tolist()]


def shipped_tensors() -> Weights:
    return safetensors.torch.load((files("ml") / "shipped/guard.safetensors").read_bytes())


@functools.cache
def shipped_guard() -> Guard:
    return Guard(shipped_tensors())
