"""The compiled networks that this process keeps in memory."""

import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import safetensors.numpy

from app.core.blobs import digest_of
from app.core.node import Node
from app.models.version import Network
from ml.files import write_atomically
from ml.network import weights
from ml.runtime import openvino, precision
from ml.runtime.compiled_cache import CompiledCache
from ml.runtime.cores import CORES
from ml.runtime.openvino import CompiledNetwork
from ml.scope import ood_detector
from ml.scope.ood_detector import OodDetector

KEPT_CLASSIFIERS = 3
"""The served one, and others that are being validated or are drawing a heat map."""
UNUSED_SECONDS = 15
"""After which the others go, and the copies that several films at once have needed."""
IN_8_BITS, IN_FP32 = "8 bits", "fp32"

_Key = tuple[str, int]


def classifier(node: Node, network: Network) -> CompiledNetwork:
    """What answers for this network: in `/predict`, in heat maps and in validation alike."""
    return node.service(Classifiers).get(network)


def detector(node: Node) -> OodDetector:
    return node.service(_detector)


def precision_of(node: Node, network: Network) -> str | None:
    """None until the node has first run the network."""
    record = node.precisions / network.cache_name
    return record.read_text() if record.exists() else None


def release_unused(node: Node, served: Network | None, seconds: float = UNUSED_SECONDS) -> None:
    """What the next film needs stays."""
    node.service(Classifiers).release_unused(served, seconds)
    if _detector in node.services:
        detector(node).point.drop_spare_copies(seconds)


def _detector(node: Node) -> OodDetector:
    cache, content = CompiledCache(node.compiled), ood_detector.SHIPPED.read_bytes()
    name = f"{digest_of(content)}.{ood_detector.INPUT_SIZE}"
    cached = cache.get(name)
    made = OodDetector(safetensors.numpy.load(content), cached)
    if cached is None:
        cache.put(name, made.point)
    return made


class Classifiers:
    def __init__(self, node: Node) -> None:
        self._node, self._cache = node, CompiledCache(node.compiled)
        self._held: dict[_Key, tuple[CompiledNetwork, float]] = {}
        """Each with the time of its last use."""
        self._changing = threading.Lock()
        # One for each network, so that compiling an old one holds up no prediction.
        self._locks = defaultdict[_Key, threading.Lock](threading.Lock)

    def get(self, network: Network) -> CompiledNetwork:
        key = network.weights, network.input_size
        with self._locks[key]:
            held = self._held.get(key)
            compiled = held[0] if held else self._load(network)
            with self._changing:
                self._held[key] = compiled, time.monotonic()
                if len(self._held) > KEPT_CLASSIFIERS:
                    del self._held[min(self._held, key=lambda each: self._held[each][1])]
        return compiled

    def release_unused(self, served: Network | None, seconds: float) -> None:
        kept = served and (served.weights, served.input_size)
        with self._changing:
            for key, (compiled, used_at) in list(self._held.items()):
                compiled.drop_spare_copies(seconds)
                if key != kept and time.monotonic() - used_at >= seconds:
                    del self._held[key]

    def _load(self, network: Network) -> CompiledNetwork:
        """The choice of precision is written down, for the node's other processes and restarts."""
        name, size = network.cache_name, network.input_size
        chosen = precision_of(self._node, network)
        if chosen and (cached := self._cache.get(f"{name}.{chosen}")):
            return cached
        content = self._node.weights.read(network.weights)
        tensors = weights.from_bytes(content)
        if chosen:
            compiled = openvino.classifier(tensors, size, in_8_bits=chosen == IN_8_BITS)
        else:
            with ThreadPoolExecutor(min(CORES, 2)) as pool:
                rounded, exact = pool.map(
                    partial(openvino.classifier, tensors, size), (True, False)
                )
            chosen = IN_8_BITS if precision.is_close_enough(rounded, exact, size) else IN_FP32
            write_atomically(self._node.precisions / name, chosen.encode())
            compiled = rounded if chosen == IN_8_BITS else exact
        if digest_of(content) == network.weights:  # Or the damage would outlast a repair.
            self._cache.put(f"{name}.{chosen}", compiled)
        return compiled
