"""One site's local training for one round."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ml.network.se_resnet import Weights
from ml.progress import Progress, ignore_progress
from ml.training.batches import Batches
from ml.training.cuda_graph import RecordedStep, Step
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware
from ml.training.learner import Learner
from ml.training.plan import TrainingPlan, learning_rate, round_schedule

__all__ = ["Trainer", "TrainingPlan", "Update", "round_schedule", "train"]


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
    trainer = Trainer(start, dataset, plan, hardware)
    return trainer.train(start, plan.seed, plan.schedule, progress, checkpoint)


class Trainer:
    """For many rounds at one site, so that a GPU loads the films and records the step only once."""

    def __init__(
        self, start: Weights, dataset: Dataset, plan: TrainingPlan, hardware: Hardware
    ) -> None:
        self._plan, self._examples, self._device = plan, len(dataset), hardware.device
        self._batches = Batches(dataset, plan.batch_size, hardware.device)
        self._learner = Learner(start, dataset.targets, plan, hardware)
        self._step: Step = self._learner.step
        # fp16 is left out because each round has a new loss scaler, which a recording would miss.
        if hardware.device.type == "cuda" and hardware.precision != torch.float16:
            self._step = RecordedStep(self._step, self._learner.generator)

    def train(
        self,
        start: Weights,
        seed: int,
        schedule: tuple[float, float],
        progress: Progress = ignore_progress,
        checkpoint: Path | None = None,
    ) -> Update:
        """One round. Only a trainer's first may go on from a checkpoint."""
        plan, per_epoch = replace(self._plan, schedule=schedule), self._batches.per_epoch
        steps = plan.epochs * per_epoch
        state = self._learner.begin(start, seed)
        epochs_done = state.restore(checkpoint) if checkpoint and checkpoint.exists() else 0

        for epoch in range(epochs_done, plan.epochs):
            epoch_loss = torch.zeros((), device=self._device)
            batches = self._batches.shuffled(state.generator)
            for step, batch in enumerate(batches, start=epoch * per_epoch):
                progress(step / steps)
                self._learner.set_rate(learning_rate(plan, step, steps))
                epoch_loss += self._step(batch)
            if checkpoint and epoch + 1 < plan.epochs:
                state.save(checkpoint, epoch + 1)

        trained = state.network.state_dict()
        delta = {name: tensor.cpu() - start[name] for name, tensor in trained.items()}
        return Update(delta, self._examples, epoch_loss.item() / self._examples)
