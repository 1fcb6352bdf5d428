"""The network's constants and its tensors' shapes, for code that runs without PyTorch."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

Arrays = dict[str, np.ndarray]
"""Tensors by name, as they are stored, sent, summed and served."""
Shape = tuple[int, ...]

GROUPS = 16
SE_REDUCTION = 16
NORM_EPSILON = 1e-5
"""PyTorch's default, for BatchNorm and GroupNorm alike."""


def _tensors() -> Iterator[tuple[str, Shape]]:
    yield from _normed("conv1", "bn1", 1, 64, side=7)
    inputs = 64
    for stage, outputs in enumerate((64, 128, 256, 512), start=1):
        for at in (f"layer{stage}.0.", f"layer{stage}.1."):
            yield from _normed(f"{at}conv1", f"{at}bn1", inputs, outputs, side=3)
            yield from _normed(f"{at}conv2", f"{at}bn2", outputs, outputs, side=3)
            yield from _linear(f"{at}se.reduce", outputs, outputs // SE_REDUCTION)
            yield from _linear(f"{at}se.expand", outputs // SE_REDUCTION, outputs)
            if inputs != outputs:
                yield from _normed(f"{at}downsample.0", f"{at}downsample.1", inputs, outputs, 1)
            inputs = outputs
    yield from _linear("fc", inputs, 2)


def _normed(conv: str, norm: str, inputs: int, outputs: int, side: int) -> list[tuple[str, Shape]]:
    kernels = f"{conv}.weight", (outputs, inputs, side, side)
    return [kernels, (f"{norm}.weight", (outputs,)), (f"{norm}.bias", (outputs,))]


def _linear(name: str, inputs: int, outputs: int) -> list[tuple[str, Shape]]:
    return [(f"{name}.weight", (outputs, inputs)), (f"{name}.bias", (outputs,))]


SHAPES: Mapping[str, Shape] = dict(_tensors())
"""In the order of `SEResNet18`'s state, which is also their order in a masked update."""


def frozen_parts(stages: int) -> tuple[str, ...]:
    """The stem and the first `stages`, or nothing."""
    return ("conv1", "bn1", "layer1", "layer2", "layer3", "layer4")[: stages and 2 + stages]


def trained_names(frozen_stages: int) -> list[str]:
    return [name for name in SHAPES if name.split(".")[0] not in frozen_parts(frozen_stages)]


def unflattened(flat: np.ndarray, shapes: Mapping[str, Shape]) -> Arrays:
    """Views of `flat`, one after another from its start."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(flat, ends)[:-1]
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
