"""The compiled networks that this process keeps in memory."""

import functools
import threading
from collections import defaultdict

import safetensors.numpy

from app.core.node import Node
from app.models.version import Network
from ml.files import write_atomically
from ml.runtime import openvino, precision
from ml.runtime.openvino import CompiledNetwork
from ml.scope.ood_detector import OodDetector

KEPT_CLASSIFIERS = 3
"""The served one, and others that are being validated or are drawing a heat map."""
IN_8_BITS, IN_FP32 = "8 bits", "fp32"


def classifier(node: Node, network: Network) -> CompiledNetwork:
    """What answers for this network: in `/predict`, in heat maps and in validation alike."""
    return node.service(Classifiers).get(network)


def detector(node: Node) -> OodDetector:
    return node.service(_detector)


def precision_of(node: Node, network: Network) -> str | None:
    """None until the node has first run the network."""
    record = node.precisions / f"{network.weights}.{network.input_size}"
    return record.read_text() if record.exists() else None


def _detector(_node: Node) -> OodDetector:
    return OodDetector()


class Classifiers:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._compiled = functools.lru_cache(KEPT_CLASSIFIERS)(self._compile)
        # One for each network, so that compiling an old one holds up no prediction.
        self._locks = defaultdict[tuple[str, int], threading.Lock](threading.Lock)

    def get(self, network: Network) -> CompiledNetwork:
        key = network.weights, network.input_size
        with self._locks[key]:
            return self._compiled(*key)

    def _compile(self, digest: str, size: int) -> CompiledNetwork:
        """The choice of precision is written down, for the node's other processes and restarts."""
        weights = safetensors.numpy.load(self._node.weights.read(digest))
        if chosen := precision_of(self._node, Network(weights=digest, input_size=size)):
            return openvino.classifier(weights, size, in_8_bits=chosen == IN_8_BITS)
        rounded, exact = (openvino.classifier(weights, size, each) for each in (True, False))
        chosen = IN_8_BITS if precision.is_close_enough(rounded, exact, size) else IN_FP32
        write_atomically(self._node.precisions / f"{digest}.{size}", chosen.encode())
        return rounded if chosen == IN_8_BITS else exact
