"""What this machine would train on, found out without loading PyTorch into this process."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ml import processor

_OTHER_GPU_DEVICES = ("/dev/dxg", "/dev/kfd", "/dev/nvgpu")
"""Under WSL, for AMD's cards, and on a Jetson."""
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Survey:
    trains_on: str
    gpu_fault: str | None
    """Why a GPU that the machine seems to have is not used."""

    @classmethod
    def of_cpu(cls, gpu_fault: str | None = None) -> "Survey":
        return cls(f"the CPU, in {'bfloat16' if processor.has_bf16() else 'float32'}", gpu_fault)


def has_nvidia_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists()


def survey() -> Survey:
    """Only PyTorch can tell whether a GPU works, so a process that soon ends asks it."""
    if not has_nvidia_driver() and not any(Path(each).exists() for each in _OTHER_GPU_DEVICES):
        return Survey.of_cpu()
    command = [sys.executable, "-P", "-m", "ml.training.hardware"]
    try:
        asked = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return Survey.of_cpu(f"PyTorch got no answer from it in {_PATIENCE_SECONDS} seconds.")
    if asked.returncode:
        cause = asked.stderr.strip().rpartition("\n")[2] or f"status {asked.returncode}"
        return Survey.of_cpu(f"PyTorch failed while it looked for it ({cause}).")
    return Survey(**json.loads(asked.stdout.splitlines()[-1]))
