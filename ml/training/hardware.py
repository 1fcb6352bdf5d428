"""Where and in which precision this machine trains."""

import json
from dataclasses import asdict, dataclass

import torch
from torch import nn

from ml import processor
from ml.network.se_resnet import Architecture, SEResNet18, Weights
from ml.training.survey import Survey, has_nvidia_driver


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype = torch.float32

    @classmethod
    def best(cls) -> "Hardware":
        if torch.cuda.is_available() and not _kernel_failure():
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(torch.device("cuda"), torch.bfloat16 if has_bf16 else torch.float16)
        return cls(CPU.device, torch.bfloat16 if processor.has_bf16() else torch.float32)

    def network(self, weights: Weights, architecture: Architecture = SEResNet18) -> nn.Module:
        with torch.device("meta"):  # Drawing weights that are replaced at once takes longest.
            network = architecture()
        network.to(memory_format=torch.channels_last).to_empty(device=self.device)
        network.load_state_dict(weights)
        return network

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def loss_scaler(self) -> torch.GradScaler:
        """Only fp16 has so narrow a range that small gradients vanish."""
        # The usual first scale of 65,536 overflows, which would skip each round's first steps.
        narrow = self.precision == torch.float16
        return torch.GradScaler(self.device.type, init_scale=256, enabled=narrow)


CPU = Hardware(torch.device("cpu"))


def survey() -> Survey:
    """A process that does not train asks `ml.training.survey`, which runs this module."""
    best = Hardware.best()
    if best.device.type == "cuda":
        precision = str(best.precision).removeprefix("torch.")
        return Survey(f"{torch.cuda.get_device_name()}, in {precision}", None)
    fault = None
    if torch.cuda.is_available():
        fault = (
            f"PyTorch cannot compute on it ({_kernel_failure()}). "
            f"This build has kernels for {', '.join(torch.cuda.get_arch_list())}."
        )
    elif has_nvidia_driver():
        fault = "This PyTorch is a build without CUDA."
        if torch.version.cuda:
            fault = (
                f"PyTorch cannot reach it. It needs a driver for CUDA {torch.version.cuda}, "
                "and CUDA_VISIBLE_DEVICES must not hide it."
            )
    return Survey.of_cpu(fault)


def _kernel_failure() -> str | None:
    """PyTorch also calls a GPU available that it has no kernels for, such as a V100."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None


if __name__ == "__main__":
    print(json.dumps(asdict(survey())))
