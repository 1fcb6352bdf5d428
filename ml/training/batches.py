"""A data set's training batches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ml.labels import Finding
from ml.training.dataset import Dataset

_NO_BOX = (0.0, 0.0, 0.0, 0.0)


class Batch(NamedTuple):
    levels: Tensor
    """The films in bytes, of shape (films, 1, size, size)."""
    targets: Tensor
    other_findings: Tensor
    """Whether each film is abnormal without pneumonia."""
    boxes: Tensor
    """Of shape (films, boxes, 4). A film with fewer boxes has empty ones for the rest."""


class Batches:
    def __init__(self, dataset: Dataset, batch_size: int) -> None:
        self._dataset = dataset
        self.per_epoch = math.ceil(len(dataset) / batch_size)
        others = torch.tensor([each.label is Finding.OTHER_FINDING for each in dataset.examples])
        most = max([1, *(len(each.boxes) for each in dataset.examples)])
        boxes = torch.tensor([(each.boxes + (_NO_BOX,) * most)[:most] for each in dataset.examples])
        self._labels = dataset.targets, others, boxes

    def shuffled(self, generator: torch.Generator) -> Iterator[Batch]:
        """One epoch, on the generator's device.

        The batches are near-equal, since a last one of one film would count as a full one.
        """
        order = torch.randperm(len(self._dataset), generator=generator, device=generator.device)
        for indices in order.cpu().tensor_split(self.per_epoch):
            parts = self._dataset.levels(indices), *(each[indices] for each in self._labels)
            yield Batch(*(each.to(generator.device) for each in parts))
