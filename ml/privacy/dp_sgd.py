"""DP-SGD (Abadi et al., 2016) on the network's last layer, clipped by patient.

Noise drowns eleven million weights at any useful ε, and not a thousand. So the features stay as
they are, and no step of this file may depend on the films except through `noised_sum`.
"""

import secrets
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ml.network.layout import SHAPES
from ml.network.se_resnet import SEResNet18, Weights, standardise
from ml.patients import MIN_PATIENTS
from ml.privacy.accounting import Mechanism
from ml.progress import Progress, ignore_progress
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware
from ml.training.local_training import Update

CENTRE_CLIP, GRADIENT_CLIP = 1.0, 0.1
"""In units of a typical film's features."""
LEARNING_RATE, MOMENTUM = 100.0, 0.9
BIAS = 0.1
"""The constant feature whose weight is the intercept."""
_COUNT_SHARE = 0.3
"""Of the centre's clip, what the count takes."""


@dataclass(frozen=True)
class Patients:
    features: Tensor
    """A row for each film, in units of a typical film's."""
    log_odds: Tensor
    """By the weights that training starts from."""
    targets: Tensor
    owners: Tensor
    """Each film's patient, counted from 0."""

    def means(self, rows: Tensor) -> Tensor:
        """A row for each patient."""
        films = torch.bincount(self.owners)
        return (
            torch.zeros(len(films), rows.shape[1]).index_add_(0, self.owners, rows) / films[:, None]
        )


def train(
    start: Weights,
    dataset: Dataset,
    mechanism: Mechanism,
    hardware: Hardware,
    progress: Progress = ignore_progress,
) -> Update:
    return update_of(*describe(start, dataset, hardware, progress), mechanism)


def update_of(patients: Patients, unit: float, mechanism: Mechanism) -> Update:
    """Its count is the noised number of patients, and it has no loss."""
    slope, intercept, count = fit(patients, mechanism)
    delta = {name: torch.zeros(shape) for name, shape in SHAPES.items()}
    delta["fc.weight"] = torch.stack([-slope, slope]) / (2 * unit)
    delta["fc.bias"] = torch.stack([-intercept, intercept]) / 2
    return Update(delta, count, None)


@torch.no_grad()
def describe(
    start: Weights, dataset: Dataset, hardware: Hardware, progress: Progress = ignore_progress
) -> tuple[Patients, float]:
    """Also returns the unit. It comes from a made-up picture, and so costs no privacy."""
    network = hardware.network(start, SEResNet18).eval()
    assert isinstance(network, SEResNet18)

    def features_of(images: Tensor) -> Tensor:
        with hardware.autocast():  # GroupNorm keeps each film's features its own.
            return network.pooled_features(standardise(images.to(hardware.device))).float().cpu()

    waves = torch.linspace(0, 20, dataset.size).sin()
    unit = float(features_of(torch.outer(waves, waves)[None, None]).norm()) or 1.0
    features = torch.cat([features_of(images) for images in dataset.batches(progress)])
    logits = features @ start["fc.weight"].T + start["fc.bias"]
    places = {person: at for at, person in enumerate({each.person for each in dataset.examples})}
    owners = torch.tensor([places[each.person] for each in dataset.examples])
    return Patients(features / unit, logits[:, 1] - logits[:, 0], dataset.targets, owners), unit


def fit(patients: Patients, mechanism: Mechanism) -> tuple[Tensor, Tensor, int]:
    """What to add to the log-odds, as a slope and an intercept; and the noised count of patients.

    The features are centred first, or their common part would take most of each clipped gradient.
    """
    centre, count = _centre(patients, mechanism.centre_noise)
    rows = torch.cat(
        [patients.features - centre, torch.full((len(patients.owners), 1), BIAS)], dim=1
    )
    line, velocity, kept = torch.zeros(rows.shape[1]), torch.zeros(rows.shape[1]), []
    for _ in range(mechanism.steps):
        errors = torch.sigmoid(patients.log_odds + rows @ line) - patients.targets
        gradients = patients.means(errors[:, None] * rows)
        chosen = _uniform(len(gradients)) < mechanism.sampling_rate
        total = noised_sum(gradients[chosen], GRADIENT_CLIP, mechanism.noise)
        velocity = MOMENTUM * velocity + total / (mechanism.sampling_rate * count)
        kept.append(line := line - LEARNING_RATE * velocity)
    mean = torch.stack(kept[len(kept) // 2 :]).mean(dim=0)  # Averaging damps the noise, for free.
    return mean[:-1], mean[-1] * BIAS - mean[:-1] @ centre, count


def _centre(patients: Patients, noise: float) -> tuple[Tensor, int]:
    one = _COUNT_SHARE * CENTRE_CLIP
    means = _clipped(patients.means(patients.features), (CENTRE_CLIP**2 - one**2) ** 0.5)
    total = noised_sum(
        torch.cat([means, torch.full((len(means), 1), one)], dim=1), CENTRE_CLIP, noise
    )
    count = max(round(float(total[-1]) / one), MIN_PATIENTS)
    return total[:-1] / count, count


def noised_sum(rows: Tensor, clip: float, noise: float) -> Tensor:
    """The Gaussian mechanism. No row, which is one patient's, moves it by more than `clip`."""
    return _clipped(rows, clip).sum(dim=0) + noise * clip * _normal(rows.shape[1])


def _clipped(rows: Tensor, clip: float) -> Tensor:
    """A row that is not a number counts as zero, or it would show in every sum."""
    rows = rows.nan_to_num(0, 0, 0).double()
    return torch.renorm(rows, 2, 0, clip).float() if len(rows) else rows.float()


def _normal(count: int) -> Tensor:
    """From the operating system's generator, which no seed reaches.

    Summing several draws hides the gaps between floating-point numbers (Holohan and Braghin, 2021).
    """
    draws = torch.erfinv(2 * _uniform(4 * count) - 1) * 2**0.5
    return (draws.view(4, count).sum(dim=0) / 2).float()


def _uniform(count: int) -> Tensor:
    bits = np.frombuffer(secrets.token_bytes(8 * count), np.uint64) >> np.uint64(12)
    return torch.from_numpy((bits + 0.5) / 2**52)
