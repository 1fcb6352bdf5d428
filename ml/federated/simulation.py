"""A federation in one process, through the same training and mean as real nodes.

It is plain FedAvg, as in the paper: no update is rounded or bounded.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ml.federated import aggregation, fedavg
from ml.files import write_atomically
from ml.network.se_resnet import Weights
from ml.network.tensors import as_arrays, as_tensors
from ml.progress import Progress, ignore_progress
from ml.training import local_training
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware
from ml.training.plan import TrainingPlan, round_schedule

Record = dict[str, Any]
"""What is kept of one round, as JSON."""


@dataclass(frozen=True)
class Site:
    dataset: Dataset
    batch_size: int


@dataclass(frozen=True)
class Federation:
    """With one site, this is central training."""

    sites: Sequence[Site]
    plan: TrainingPlan
    rounds: int

    def run(
        self,
        start: Weights,
        checkpoints: Path,
        observe: Callable[[Weights], Record] = lambda _weights: {},
        progress: Progress = ignore_progress,
    ) -> tuple[Weights, list[Record]]:
        """The last aggregate, and each round's `training_loss` with what `observe` made of it.

        Called again with the same start, data and plan, it goes on after the last whole round.
        """
        checkpoint = checkpoints / f"{self._fingerprint(start)}.safetensors"
        weights, history = _load(checkpoint) if checkpoint.exists() else (start, [])
        for position in range(len(history) + 1, self.rounds + 1):
            weights, loss = self._train(weights, position, progress)
            history.append({"training_loss": loss, **observe(weights)})
            tensors = {name: tensor.contiguous() for name, tensor in weights.items()}
            notes = {"history": json.dumps(history)}
            write_atomically(checkpoint, safetensors.torch.save(tensors, notes))
        return weights, history

    def _train(self, base: Weights, position: int, progress: Progress) -> tuple[Weights, float]:
        updates: list[local_training.Update] = []

        def report(share: float) -> None:
            progress((position - 1 + (len(updates) + share) / len(self.sites)) / self.rounds)

        for number, site in enumerate(self.sites, start=1):
            plan = replace(
                self.plan,
                batch_size=site.batch_size,
                seed=fedavg.training_seed(self.plan.seed, position, number),
                schedule=round_schedule(position, self.rounds),
            )
            torch.manual_seed(plan.seed)  # For dropout, in the networks that have it.
            updates.append(local_training.train(base, site.dataset, plan, Hardware.best(), report))
        examples = sum(update.examples for update in updates)
        loss = sum((update.loss or 0) * update.examples for update in updates) / examples
        step = as_tensors(aggregation.mean((as_arrays(u.delta), u.examples) for u in updates))
        return {name: tensor + step[name] for name, tensor in base.items()}, loss

    def _fingerprint(self, start: Weights) -> str:
        # The start's tensors stand for the architecture, which has no stable name.
        settings = [replace(self.plan, architecture=torch.nn.Module), self.rounds]
        sites = [(site.batch_size, site.dataset.fingerprint()) for site in self.sites]
        digest = hashlib.sha256(repr([settings, sites]).encode())
        for tensor in start.values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()[:16]


def _load(checkpoint: Path) -> tuple[Weights, list[Record]]:
    with safetensors.safe_open(checkpoint, "pt") as file:
        history = json.loads(file.metadata()["history"])
    return safetensors.torch.load(checkpoint.read_bytes()), history
