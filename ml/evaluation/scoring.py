"""Scoring in fp32 PyTorch: for experiments, and as the reference for the runtime that serves."""

import torch
from torch import Tensor

from ml.imaging.decoding import Pixels
from ml.network.se_resnet import Architecture, SEResNet18, Weights, standardise
from ml.progress import Progress, ignore_progress
from ml.training.dataset import Dataset, batch_of
from ml.training.hardware import CPU, Hardware


class Scorer:
    def __init__(
        self, weights: Weights, hardware: Hardware = CPU, architecture: Architecture = SEResNet18
    ) -> None:
        torch.backends.cudnn.allow_tf32 = False  # A GPU would otherwise round to 10 bits.
        self._network = hardware.network(weights, architecture).eval()
        self._device = hardware.device

    def film_log_odds(self, pixels: Pixels) -> float:
        return self.log_odds(batch_of(pixels)).item()

    def dataset_log_odds(self, dataset: Dataset, progress: Progress = ignore_progress) -> Tensor:
        return torch.cat([self.log_odds(images) for images in dataset.batches(progress)])

    @torch.inference_mode()
    def log_odds(self, images: Tensor) -> Tensor:
        logits: Tensor = self._network(standardise(images.to(self._device)))
        return (logits[:, 1] - logits[:, 0]).cpu()

    @torch.inference_mode()
    def maps(self, images: Tensor) -> Tensor:
        """The log-odds of each place. An image's own are their mean."""
        assert isinstance(self._network, SEResNet18), "Only this network has a map."
        logits = self._network.class_activation(standardise(images.to(self._device)))
        return (logits[..., 1] - logits[..., 0]).cpu()
