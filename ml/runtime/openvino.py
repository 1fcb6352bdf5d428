"""Compiling the classifier and the scope check's features, and running them on films."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import openvino
from openvino import Node
from openvino import opset13 as op

from ml.imaging.decoding import Pixels
from ml.network.layout import Arrays
from ml.runtime.cores import SERVING_THREADS
from ml.runtime.graph import ResNetGraph

_FILMS_AHEAD = 16
_OPTIONS = {
    "INFERENCE_NUM_THREADS": 1,
    "NUM_STREAMS": 1,
    "ENABLE_CPU_PINNING": False,
    "INFERENCE_PRECISION_HINT": "f32",  # For all but the 8-bit convolutions.
}


class CompiledNetwork:
    """Each film runs on one core, which serves more of them a second than sharing out each.

    Each core needs a copy, since only a single stream runs in its caller's own thread.
    """

    def __init__(self, blob: bytearray, first_copy: openvino.InferRequest | None = None) -> None:
        self.blob = blob
        """As OpenVINO exports it. Copies are made from it and go on reading it, so it must stay."""
        self._cores = threading.Semaphore(SERVING_THREADS)
        self._lock = threading.Lock()
        self._idle = [(first_copy or self._copy(), time.monotonic())]
        """Copies, each with the time since which it has waited. The last is taken first."""

    @classmethod
    def of_graph(cls, image: Node, answer: Node) -> "CompiledNetwork":
        compiled = openvino.compile_model(openvino.Model([answer], [image]), "CPU", _OPTIONS)
        return cls(bytearray(compiled.export_model().getbuffer()), compiled.create_infer_request())

    def _copy(self) -> openvino.InferRequest:
        shared = openvino.Tensor(np.frombuffer(self.blob, np.uint8), shared_memory=True)
        return openvino.Core().import_model(shared, "CPU", _OPTIONS).create_infer_request()

    def __call__(self, pixels: Pixels) -> np.ndarray:
        with self._cores:
            with self._lock:
                request = self._idle.pop()[0] if self._idle else None
            request = request or self._copy()
            try:
                request.get_input_tensor().data[0, 0] = pixels
                request.infer(share_outputs=True)
                return np.array(request.get_output_tensor().data).squeeze()
            finally:
                with self._lock:
                    self._idle.append((request, time.monotonic()))

    @property
    def idle_copies(self) -> int:
        return len(self._idle)

    def drop_spare_copies(self, unused_seconds: float) -> None:
        """One always stays, for the next film."""
        with self._lock:
            recent = time.monotonic() - unused_seconds
            self._idle[:-1] = [each for each in self._idle[:-1] if each[1] > recent]

    def each(self, films: Iterable[Pixels]) -> Iterator[np.ndarray]:
        """The answers for many films, in order."""
        films = iter(films)
        with ThreadPoolExecutor(SERVING_THREADS) as pool:
            while some := list(islice(films, _FILMS_AHEAD)):
                yield from pool.map(self, some)


def classifier(weights: Arrays, size: int, in_8_bits: bool) -> CompiledNetwork:
    """Gives the class activation map (Zhou et al., 2016), with a cell for every 32 pixels.

    Each cell holds log-odds of pneumonia, and their mean is exactly the film's.
    """
    graph = ResNetGraph(weights, size, in_8_bits)
    normal, pneumonia = op.split(graph.linear(graph.stages(4), "fc"), 1, 2).outputs()
    return CompiledNetwork.of_graph(graph.image, op.subtract(pneumonia, normal))


def scope_features(tensors: Arrays, size: int) -> CompiledNetwork:
    """Gives a film's point: three stages of a ResNet-18, pooled by quadrant, then whitened."""
    graph = ResNetGraph(tensors, size, in_8_bits=True)
    features = graph.quadrant_means(graph.stages(3))
    return CompiledNetwork.of_graph(
        graph.image, op.matmul(features, graph.tensors["whitening"], False, False)
    )
