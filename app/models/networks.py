"""The networks that this process keeps in memory."""

import functools
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from app.models.version import Network
from app.node import Node
from ml import guard, hardware, weights
from ml.hardware import Hardware
from ml.inference import Scorer

if TYPE_CHECKING:  # OpenVINO is installed, and imported, only where it is of use.
    from ml.quick import QuickNetwork

# Apart, so that loading an old version for its heat map holds up few predictions.
_loading_exact, _loading_quick = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class _File:
    digest: str
    path: Path = field(compare=False)


def exact(node: Node, network: Network) -> Scorer:
    """In fp32, as the hospitals validated it. On the GPU, if there is one."""
    with _loading_exact:
        return _exact(_File(network.weights, node.weights.path(network.weights)))


def quick(node: Node, network: Network) -> "QuickNetwork | None":
    if not hardware.is_quick_in_8_bits() or Hardware.best().device.type == "cuda":
        return None
    with _loading_quick:
        return _quick(
            _File(network.weights, node.weights.path(network.weights)), network.input_size
        )


def exact_guard() -> guard.Guard:
    with _loading_quick:
        return guard.shipped_guard()


def quick_guard() -> "QuickNetwork | None":
    with _loading_quick:
        return _quick_guard() if hardware.is_quick_in_8_bits() else None


@functools.lru_cache(maxsize=3)  # The served version, and others whose heat maps are asked for.
def _exact(file: _File) -> Scorer:
    return Scorer(weights.from_bytes(file.path.read_bytes()), Hardware.best())


@functools.lru_cache(maxsize=2)
def _quick(file: _File, size: int) -> "QuickNetwork":
    from ml.quick import classifier

    return classifier(weights.from_bytes(file.path.read_bytes()), size)


@functools.cache
def _quick_guard() -> "QuickNetwork":
    from ml.quick import guard_points

    return guard_points(guard.shipped_tensors(), guard.INPUT_SIZE)
