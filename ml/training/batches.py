"""A data set's training batches, on the device that trains."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ml.training.dataset import Dataset

GPU_MEMORY_SHARE = 0.25
"""Films that fit in this much of a GPU's free memory stay there. Others come from the disk."""
_NO_BOX = (0.0, 0.0, 0.0, 0.0)


class Batch(NamedTuple):
    levels: Tensor
    """The films in bytes, of shape (films, 1, size, size)."""
    targets: Tensor
    boxes: Tensor
    """Of shape (films, boxes, 4). A film with fewer boxes has empty ones for the rest."""


class Batches:
    def __init__(self, dataset: Dataset, batch_size: int, device: torch.device) -> None:
        self._dataset, self._device = dataset, device
        self.per_epoch = math.ceil(len(dataset) / batch_size)
        self._targets = dataset.targets.to(device)
        most = max([1, *(len(each.boxes) for each in dataset.examples)])
        padded = [(each.boxes + (_NO_BOX,) * most)[:most] for each in dataset.examples]
        self._boxes = torch.tensor(padded, device=device)
        self._levels = _kept_on(device, dataset)

    def shuffled(self, generator: torch.Generator) -> Iterator[Batch]:
        """One epoch, in near-equal batches: a last one of one film would count as a full one."""
        order = torch.randperm(len(self._dataset), generator=generator, device=self._device)
        if order.is_cuda:  # A recorded step takes one shape, so a few films come twice.
            order = torch.cat([order, order[: -len(order) % self.per_epoch]])
        for indices in order.tensor_split(self.per_epoch):
            if self._levels is None:
                levels = self._dataset.levels(indices).to(self._device)
            else:
                levels = self._levels[indices]
            yield Batch(levels, self._targets[indices], self._boxes[indices])


def _kept_on(device: torch.device, dataset: Dataset) -> Tensor | None:
    if device.type != "cuda":
        return None
    free, _ = torch.cuda.mem_get_info()
    if len(dataset) * dataset.size**2 > GPU_MEMORY_SHARE * free:
        return None
    parts = torch.split(torch.arange(len(dataset)), 256)
    return torch.cat([dataset.levels(part).to(device) for part in parts])
