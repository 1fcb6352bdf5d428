"""One site's local training for one round."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.network.se_resnet import Architecture, SEResNet18, Weights, freeze, standardise
from ml.progress import Progress, ignore_progress
from ml.training.augmentation import augment
from ml.training.checkpoints import TrainingState
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware

WARM_UP_STEPS = 10
"""AdamW starts each round with no history, and its first steps would move every weight fully."""


@dataclass(frozen=True)
class TrainingPlan:
    epochs: int
    batch_size: int
    learning_rate: float
    optimizer: Literal["sgd", "adamw"] = "adamw"
    seed: int = 0
    schedule: tuple[float, float] = (0.0, 1.0)
    """The stretch of the run's cosine schedule that this round covers."""
    frozen_stages: int = 0
    """How many of the first stages keep their weights, along with the stem."""
    proximal: float = 0.0
    """FedProx's μ (Li et al., 2020): adds μ/2 times the squared distance from the start."""
    augment: bool = True
    balance_classes: bool = True
    max_gradient_norm: float = 1.0
    architecture: Architecture = SEResNet18


@dataclass(frozen=True)
class Update:
    delta: Weights
    examples: int
    loss: float
    """The mean over the last epoch."""


def train(
    start: Weights,
    dataset: Dataset,
    plan: TrainingPlan,
    hardware: Hardware,
    progress: Progress = ignore_progress,
    checkpoint: Path | None = None,
) -> Update:
    """Train a copy of `start` and return how far each weight moved.

    Between epochs it writes `checkpoint`, and it goes on from one that is there already.
    """
    network = hardware.network(start, plan.architecture).train()
    freeze(network, plan.frozen_stages)
    optimizer = _optimizer(network, plan)
    scaler = hardware.loss_scaler()
    generator = torch.Generator().manual_seed(plan.seed)
    class_weights = balancing_weights(dataset.targets) if plan.balance_classes else torch.ones(2)
    class_weights = class_weights.to(hardware.device)
    batches = math.ceil(len(dataset) / plan.batch_size)
    steps = plan.epochs * batches
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    anchors = [parameter.detach().clone() for parameter in learning if plan.proximal]
    state = TrainingState(network, optimizer, scaler, generator)
    epochs_done = state.restore(checkpoint) if checkpoint and checkpoint.exists() else 0

    for epoch in range(epochs_done, plan.epochs):
        epoch_loss = torch.zeros((), device=hardware.device)
        # Batches of near-equal size: a last batch of one image would count as much as a full one.
        order = torch.randperm(len(dataset), generator=generator).tensor_split(batches)
        for step, indices in enumerate(order, start=epoch * batches):
            progress(step / steps)
            images = dataset.images(indices).to(hardware.device)
            targets = dataset.targets[indices].to(hardware.device)
            images = standardise(augment(images, generator) if plan.augment else images)
            with hardware.autocast():
                logits = network(images).float()
            losses = functional.cross_entropy(logits, targets, class_weights, reduction="none")

            optimizer.param_groups[0]["lr"] = learning_rate(plan, step, steps)
            optimizer.zero_grad()
            torch.autograd.backward(scaler.scale(losses.mean()))
            scaler.unscale_(optimizer)
            if plan.proximal:
                _pull_back(learning, anchors, plan.proximal)
            nn.utils.clip_grad_norm_(learning, plan.max_gradient_norm, foreach=True)
            scaler.step(optimizer)
            scaler.update()
            epoch_loss += losses.detach().sum()
        if checkpoint and epoch + 1 < plan.epochs:
            state.save(checkpoint, epoch + 1)

    delta = {name: tensor.cpu() - start[name] for name, tensor in network.state_dict().items()}
    return Update(delta, len(dataset), epoch_loss.item() / len(dataset))


@torch.no_grad()
def _pull_back(parameters: list[nn.Parameter], anchors: list[Tensor], strength: float) -> None:
    for parameter, anchor in zip(parameters, anchors, strict=True):
        if parameter.grad is not None:
            parameter.grad.add_(parameter - anchor, alpha=strength)


def balancing_weights(targets: Tensor) -> Tensor:
    """Loss weights that give both classes the same total, and the examples a mean of one."""
    counts = torch.bincount(targets, minlength=2)
    return len(targets) / (counts.count_nonzero() * counts.clamp_min(1))


def round_schedule(position: int, rounds: int) -> tuple[float, float]:
    """For the round at `position`, counted from 1."""
    return (position - 1) / rounds, position / rounds


def learning_rate(plan: TrainingPlan, step: int, steps: int) -> float:
    first, last = plan.schedule
    position = first + (last - first) * step / steps
    warmth = min(1, (step + 1) / WARM_UP_STEPS) if plan.optimizer == "adamw" else 1
    return plan.learning_rate * warmth * (1 + math.cos(math.pi * position)) / 2


def _optimizer(network: nn.Module, plan: TrainingPlan) -> torch.optim.Optimizer:
    if plan.optimizer == "sgd":
        return torch.optim.SGD(network.parameters(), plan.learning_rate, momentum=0.9)
    return torch.optim.AdamW(network.parameters(), plan.learning_rate, fused=True)
