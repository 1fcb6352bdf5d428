"""Scoring films in fp32 PyTorch, as the hospitals validate them."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from ml.dataset import Dataset, Progress, batch_of, ignore_progress
from ml.hardware import CPU, Hardware
from ml.imaging import Pixels
from ml.network import Architecture, SEResNet18, Weights, standardise


class Scorer:
    def __init__(
        self, weights: Weights, hardware: Hardware = CPU, architecture: Architecture = SEResNet18
    ) -> None:
        torch.backends.cudnn.allow_tf32 = False  # A GPU would otherwise round to 10 bits.
        self._network = hardware.network(weights, architecture).eval()
        self._device = hardware.device

    def film_log_odds(self, pixels: Pixels) -> float:
        return self.log_odds(batch_of(pixels)).item()

    @torch.inference_mode()
    def log_odds_by_place(self, pixels: Pixels) -> np.ndarray:
        """A grid with a cell for every 32 pixels, whose mean is `film_log_odds`."""
        images = standardise(batch_of(pixels).to(self._device))
        [logits] = cast(SEResNet18, self._network).class_activation(images)
        return np.asarray((logits[..., 1] - logits[..., 0]).cpu())

    def dataset_log_odds(self, dataset: Dataset, progress: Progress = ignore_progress) -> Tensor:
        return torch.cat([self.log_odds(images) for images in dataset.batches(progress)])

    @torch.inference_mode()
    def log_odds(self, images: Tensor) -> Tensor:
        logits: Tensor = self._network(standardise(images.to(self._device)))
        return (logits[:, 1] - logits[:, 0]).cpu()
