"""The networks that this process keeps in memory."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from app.blobs import BlobStore
from app.models.version import Network
from app.node import Node
from ml import guard, hardware, weights
from ml.hardware import Hardware
from ml.imaging import Pixels
from ml.inference import Scorer
from ml.network import Weights

if TYPE_CHECKING:  # Not every machine has OpenVINO.
    from ml.quick import QuickNetwork

# Apart, so that loading an old version for its heat map holds up few predictions.
_loading_scorer, _loading_quick = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class _File:
    digest: str
    store: BlobStore = field(compare=False)

    def weights(self) -> Weights:
        return weights.from_bytes(self.store.read(self.digest))


def scorer(node: Node, network: Network) -> Scorer:
    """In PyTorch, as the hospitals validated it. On the GPU, if there is one."""
    with _loading_scorer:
        return _scorer(_file_of(node, network))


def exact_log_odds(node: Node, network: Network) -> Callable[[Pixels], float]:
    """In fp32."""
    graph = _graph_for(node, network, in_8_bits=False)
    return (lambda pixels: graph(pixels).item()) if graph else scorer(node, network).film_log_odds


def quick(node: Node, network: Network) -> "QuickNetwork | None":
    return _graph_for(node, network, in_8_bits=True)


def _graph_for(node: Node, network: Network, in_8_bits: bool) -> "QuickNetwork | None":
    if not hardware.has_openvino() or _has_gpu():
        return None
    with _loading_quick:
        return _graph(_file_of(node, network), network.input_size, in_8_bits)


def _file_of(node: Node, network: Network) -> _File:
    return _File(network.weights, node.weights)


@functools.cache
def _has_gpu() -> bool:
    return Hardware.best().device.type == "cuda"


def exact_guard() -> guard.Guard:
    with _loading_quick:
        return guard.shipped_guard()


def quick_guard() -> "QuickNetwork | None":
    with _loading_quick:
        return _quick_guard() if hardware.has_openvino() else None


@functools.lru_cache(maxsize=3)  # The served version, and others whose heat maps are asked for.
def _scorer(file: _File) -> Scorer:
    return Scorer(file.weights(), Hardware.best())


@functools.lru_cache(maxsize=4)  # Both precisions of the served version, and of the one before.
def _graph(file: _File, size: int, in_8_bits: bool) -> "QuickNetwork":
    from ml.quick import classifier

    return classifier(file.weights(), size, in_8_bits)


@functools.cache
def _quick_guard() -> "QuickNetwork":
    from ml.quick import guard_points

    return guard_points(guard.shipped_tensors(), guard.INPUT_SIZE)
