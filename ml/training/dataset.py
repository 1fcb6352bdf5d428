"""Labelled films, each decoded once and then read from a cache on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ml.imaging.decoding import Pixels
from ml.imaging.film_cache import FilmCache
from ml.progress import Progress, ignore_progress
from ml.training.examples import Example, fingerprint, in_order

SCORING_BATCH = 16


class Dataset:
    """Holds one batch in memory at a time, however many examples there are."""

    def __init__(self, examples: Sequence[Example], size: int, cache: Path) -> None:
        self.examples = in_order(examples)
        self._cache = FilmCache(cache)
        self.size = size
        self.targets = torch.tensor([example.label.target for example in self.examples])

    def __len__(self) -> int:
        return len(self.examples)

    def fingerprint(self) -> str:
        return fingerprint(self.examples, self.size)

    def images(self, indices: Tensor) -> Tensor:
        """A batch of shape (len(indices), 1, size, size), with grey levels from 0 to 1."""
        return self.levels(indices) / 255

    def levels(self, indices: Tensor) -> Tensor:
        """The same batch in bytes."""
        joined = b"".join(self.pixels(self.examples[index]) for index in indices.tolist())
        levels = np.frombuffer(joined, np.uint8).reshape(-1, 1, self.size, self.size)
        return torch.tensor(levels)

    def batches(self, progress: Progress = ignore_progress) -> Iterator[Tensor]:
        """Every image once, in the order of `targets`."""
        for first in range(0, len(self), SCORING_BATCH):
            progress(first / len(self))
            yield self.images(torch.arange(first, min(first + SCORING_BATCH, len(self))))

    def films(self) -> Iterator[Pixels]:
        """Every image by itself, in the order of `targets`."""
        for example in self.examples:
            yield np.frombuffer(self.pixels(example), np.uint8).reshape(self.size, self.size)

    def pixels(self, example: Example) -> bytes:
        return self._cache.pixels(example.path, example.digest, self.size).tobytes()


def batch_of(pixels: Pixels) -> Tensor:
    """One film, in the form of `Dataset.images`."""
    return torch.from_numpy(pixels)[None, None] / 255
