"""A training step recorded once and then replayed.

Python takes longer to launch a step's hundreds of kernels than a GPU takes to run them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ml.training.batches import Batch

Step = Callable[[Batch], Tensor]

ORDINARY_STEPS = 3
"""Libraries and the optimiser set themselves up in the first steps, which cannot be recorded."""


class RecordedStep:
    """`step` must never wait for the GPU, and must keep its state in the same tensors.

    Every batch must have the same shape. Each call overwrites the last one's result.
    """

    def __init__(self, step: Step, generator: torch.Generator) -> None:
        self._step, self._generator = step, generator
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, batch: Batch) -> Tensor:
        self._calls += 1
        if self._calls <= ORDINARY_STEPS:
            return self._run(batch)
        if self._calls == ORDINARY_STEPS + 1:
            self._record(batch)
        for recorded, given in zip(self._batch, batch, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        return self._result

    def _run(self, batch: Batch) -> Tensor:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            result = self._step(batch)
        torch.cuda.synchronize()
        return result

    def _record(self, batch: Batch) -> None:
        self._batch = Batch(*(each.clone() for each in batch))
        self._graph.register_generator_state(self._generator)
        # "thread_local", since other threads may be scoring films on the same GPU.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._result = self._step(self._batch)
