"""All that local training needs to go on, bit for bit, after its last whole epoch.

On other hardware it goes on too, though not to the same bits.
"""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from ml.files import write_atomically
from ml.network.se_resnet import Weights


@dataclass(frozen=True)
class TrainingState:
    network: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler
    generator: torch.Generator

    def save(self, path: Path, epochs_done: int) -> None:
        groups = {
            "network": self.network.state_dict(),
            "generator": {"state": self.generator.get_state()},
            **self.optimizer.state_dict()["state"],
        }
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        notes = {"epochs_done": str(epochs_done), "scaler": json.dumps(self.scaler.state_dict())}
        write_atomically(path, safetensors.torch.save(tensors, notes))

    def restore(self, path: Path) -> int:
        """Returns the number of epochs done."""
        groups = defaultdict[str, Weights](dict)
        with safetensors.safe_open(path, "pt") as file:
            notes = file.metadata()
            for key in file.offset_keys():
                group, name = key.split("/")
                groups[group][name] = file.get_tensor(key)
        self.network.load_state_dict(groups.pop("network"))
        self._restore_generator(groups.pop("generator")["state"])
        if scaling := json.loads(notes["scaler"]):  # Only training in fp16 has any.
            self.scaler.load_state_dict(scaling)
        parameters = list(self.network.parameters())
        for index, moments in groups.items():
            parameter = parameters[int(index)]
            # Fused optimisers walk raw memory, so a moment must be laid out as its parameter is.
            self.optimizer.state[parameter] = {
                name: torch.empty_like(parameter).copy_(moment)
                if moment.ndim
                else moment.to(parameter.device, copy=True)
                for name, moment in moments.items()
            }
        return int(notes["epochs_done"])

    def _restore_generator(self, saved: torch.Tensor) -> None:
        if saved.shape == self.generator.get_state().shape:
            self.generator.set_state(saved)
        else:  # Another kind of device's. Left as it began, ours would repeat the first epoch.
            digest = hashlib.sha256(saved.numpy().tobytes()).digest()
            self.generator.manual_seed(int.from_bytes(digest[:8]))
