"""From sampled points to the tensors of `ml.scope.point_maps`."""

from dataclasses import asdict

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ml.network.layout import Arrays
from ml.scope.ood_detector import APPARENT_BANDS, KINDS
from ml.scope.point_maps import Perceptron, Spread
from scope_check.samples import Sample

HIDDEN_UNITS = 256
DISCOUNTED_DIRECTIONS = 256
BATCH = 256
RATE = 2e-3
FEATURE_NOISE = 0.3
UNWHITENING = 0.75
"""How much of the whitening the classifiers undo. It magnifies faint directions, which overfit."""
AGE_BLUR = 0.15
"""In log years. A child of six looks like one of five, so counts partly as one."""


def fit(samples: list[Sample], whitening: np.ndarray) -> Arrays:
    scales = np.linalg.norm(whitening.astype(np.float32), axis=0) ** -UNWHITENING
    points = np.concatenate([sample.points for sample in samples])
    kinds = np.array([KINDS.index(sample.kind) for sample in samples for _ in sample.films])
    years = np.array([film.age for sample in samples for film in sample.films])
    upright = kinds == KINDS.index("upright")
    maps: dict[str, Perceptron | Spread] = {
        "kind": _perceptron(points, np.eye(len(KINDS))[kinds], scales, epochs=6),
        "age": _perceptron(points[upright], _band_shares(years[upright]), scales, epochs=12),
        "spread": _spread(points[upright]),
    }
    return {
        f"{name}.{field}": tensor.astype(np.float16, order="C")
        for name, fitted in maps.items()
        for field, tensor in asdict(fitted).items()
    }


def _band_shares(years: np.ndarray) -> np.ndarray:
    starts = np.array([band.ages[0] for band in APPARENT_BANDS[1:]])
    younger = torch.special.ndtr(torch.tensor(np.log(starts / (years[:, None] + 0.5)) / AGE_BLUR))
    return np.asarray(np.diff(younger.numpy(), prepend=0, append=1))


def _perceptron(
    points: np.ndarray, shares: np.ndarray, scales: np.ndarray, epochs: int
) -> Perceptron:
    torch.manual_seed(0)
    mean = points.mean(axis=0)
    scales = scales / np.sqrt(np.mean(points.var(axis=0) * scales**2))
    inputs, targets = torch.from_numpy((points - mean) * scales), torch.from_numpy(shares).float()
    hidden, output = nn.Linear(len(mean), HIDDEN_UNITS), nn.Linear(HIDDEN_UNITS, shares.shape[1])
    network = nn.Sequential(hidden, nn.ReLU(), nn.Dropout(0.2), output)
    orders = (torch.randperm(len(inputs)) for _ in range(epochs))
    batches = [batch for order in orders for batch in torch.split(order, BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=len(batches))
    for batch in batches:
        noisy = inputs[batch] + FEATURE_NOISE * torch.randn(len(batch), len(mean))
        optimiser.zero_grad()
        torch.autograd.backward(functional.cross_entropy(network(noisy), targets[batch]))
        optimiser.step()
        schedule.step()
    weight, bias, *rest = (each.detach().numpy() for each in network.parameters())
    # The centring and scaling are folded into the first layer.
    return Perceptron(weight * scales, bias - (weight * scales) @ mean, *rest)


def _spread(points: np.ndarray) -> Spread:
    variances, axes = np.linalg.eigh(np.cov(points.T))
    kept, floor = slice(-DISCOUNTED_DIRECTIONS, None), variances[-DISCOUNTED_DIRECTIONS - 1]
    return Spread(points.mean(axis=0), (axes[:, kept] * np.sqrt(1 - floor / variances[kept])).T)
