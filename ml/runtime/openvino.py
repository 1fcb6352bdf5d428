"""Compiling the classifier and the scope check's features, and running them on films."""

import queue
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import openvino
from openvino import Node
from openvino import opset13 as op

from ml.imaging.decoding import Pixels
from ml.runtime.cores import SERVING_THREADS
from ml.runtime.graph import Arrays, ResNetGraph

_FILMS_AHEAD = 16


class CompiledNetwork:
    """Each film runs on one core, which serves more of them a second than sharing out each."""

    def __init__(self, image: Node, answer: Node) -> None:
        self._graph = openvino.Model([answer], [image])
        # A place for each core. None stands for a copy that has not been needed yet.
        self._idle = queue.LifoQueue[openvino.InferRequest | None]()
        for request in [None] * (SERVING_THREADS - 1) + [self._compile()]:
            self._idle.put(request)

    def _compile(self) -> openvino.InferRequest:
        """A copy for one core, since only a single stream runs in its caller's own thread."""
        options = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
        exact = {"INFERENCE_PRECISION_HINT": "f32"}  # For all but the 8-bit convolutions.
        return openvino.compile_model(self._graph, "CPU", options | exact).create_infer_request()

    def __call__(self, pixels: Pixels) -> np.ndarray:
        request = self._idle.get()
        try:
            request = request or self._compile()
            request.get_input_tensor().data[0, 0] = pixels
            request.infer(share_outputs=True)
            return np.array(request.get_output_tensor().data).squeeze()
        finally:
            self._idle.put(request)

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
    return CompiledNetwork(graph.image, op.subtract(pneumonia, normal))


def scope_features(tensors: Arrays, size: int) -> CompiledNetwork:
    """Gives a film's point: three stages of a ResNet-18, pooled by quadrant, then whitened."""
    graph = ResNetGraph(tensors, size, in_8_bits=True)
    features = graph.quadrant_means(graph.stages(3))
    return CompiledNetwork(
        graph.image, op.matmul(features, graph.tensors["whitening"], False, False)
    )
