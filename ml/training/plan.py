"""What a site is asked to do in one round."""

import math
from dataclasses import dataclass, field
from typing import Literal

from ml.network.se_resnet import Architecture, SEResNet18
from ml.training.augmentation import Augmentation
from ml.training.losses import Objective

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
    augmentation: Augmentation = field(default_factory=Augmentation)
    objective: Objective = field(default_factory=Objective)


def round_schedule(position: int, rounds: int) -> tuple[float, float]:
    """For the round at `position`, counted from 1."""
    return (position - 1) / rounds, position / rounds


def learning_rate(plan: TrainingPlan, step: int, steps: int) -> float:
    first, last = plan.schedule
    position = first + (last - first) * step / steps
    warmth = min(1, (step + 1) / WARM_UP_STEPS) if plan.optimizer == "adamw" else 1
    return plan.learning_rate * warmth * (1 + math.cos(math.pi * position)) / 2
