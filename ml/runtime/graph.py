"""`ml.network.se_resnet` again, in OpenVINO's operations, optionally with 8-bit convolutions.

Each image sets its own 8-bit ranges, so no activation is clipped and no calibration set is needed.
Without VNNI a processor adds pairs of products in 16 bits, which can saturate. With such wide
ranges that is rare, and it costs less accuracy than 7-bit weights would.
"""

import math
from dataclasses import dataclass

import numpy as np
from openvino import Node, opset1
from openvino import opset13 as op

from ml.network.layout import GROUPS, NORM_EPSILON, Arrays

_PLANE = [2, 3]
_ONE = np.float32(1)


@dataclass(frozen=True)
class _Levels:
    """Activations, whose true values are these times `unit`."""

    values: Node
    unit: Node | np.float32


class ResNetGraph:
    """The tensors' names say which norm the network has, and whether it has SE blocks."""

    def __init__(self, tensors: Arrays, size: int, in_8_bits: bool) -> None:
        self.tensors = {
            name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()
        }
        self.image = op.parameter([1, 1, size, size], np.uint8)
        self._in_8_bits = in_8_bits

    def stages(self, count: int) -> Node:
        stem = self._normed(_Levels(_standardised(self.image), _ONE), "conv1", "bn1", stride=2)
        features = opset1.max_pool(op.relu(stem), [2, 2], [1, 1], [1, 1], [3, 3])
        for stage in range(1, count + 1):
            features = self._block(features, f"layer{stage}.0.", stride=1 if stage == 1 else 2)
            features = self._block(features, f"layer{stage}.1.", stride=1)
        return features

    def quadrant_means(self, features: Node) -> Node:
        half = [features.shape[2] // 2] * 2
        means = opset1.avg_pool(features, half, [0, 0], [0, 0], half, exclude_pad=True)
        return op.reshape(means, [1, -1], False)

    def linear(self, column: Node, name: str) -> Node:
        product = _convolution(column, self.tensors[f"{name}.weight"][:, :, None, None], 1, 1)
        return op.add(product, _by_channel(self.tensors[f"{name}.bias"]))

    def _block(self, features: Node, at: str, stride: int) -> Node:
        inputs = self._levels(features)
        residual = op.relu(self._normed(inputs, f"{at}conv1", f"{at}bn1", stride))
        residual = self._normed(self._levels(residual), f"{at}conv2", f"{at}bn2", 1, se=f"{at}se")
        if stride != 1:
            features = self._normed(inputs, f"{at}downsample.0", f"{at}downsample.1", stride)
        return op.relu(op.add(residual, features))

    def _levels(self, features: Node) -> _Levels:
        return _in_8_bits(features) if self._in_8_bits else _Levels(features, _ONE)

    def _normed(self, inputs: _Levels, conv: str, norm: str, stride: int, se: str = "") -> Node:
        """The norm and the SE gate become one scale and one shift for each channel."""
        kernels = self.tensors[f"{conv}.weight"]
        stored = _stored(kernels) if self._in_8_bits else kernels
        sums = _convolution(inputs.values, stored, stride, kernels.shape[-1])
        scale, shift = (_by_channel(self.tensors[f"{norm}.{part}"]) for part in ("weight", "bias"))
        if f"{norm}.running_var" in self.tensors:
            scale = scale / np.sqrt(_by_channel(self.tensors[f"{norm}.running_var"]) + NORM_EPSILON)
            shift = shift - scale * _by_channel(self.tensors[f"{norm}.running_mean"])
        else:
            means = op.multiply(op.reduce_mean(sums, _PLANE, keep_dims=True), inputs.unit)
            lengths = op.multiply(op.reduce_l2(sums, _PLANE, keep_dims=True), inputs.unit)
            scale, shift = _group_norm(means, lengths, sums.shape[2] * sums.shape[3], scale, shift)
            if se:
                squeezed = op.add(op.multiply(means, scale), shift)
                hidden = op.relu(self.linear(squeezed, f"{se}.reduce"))
                gate = op.sigmoid(self.linear(hidden, f"{se}.expand"))
                scale, shift = op.multiply(gate, scale), op.multiply(gate, shift)
        return op.add(op.multiply(sums, op.multiply(inputs.unit, scale)), shift)


def _standardised(image: Node) -> Node:
    """As `standardise` does."""
    levels = op.convert(image, "f32")
    centred = op.subtract(levels, op.reduce_mean(levels, _PLANE, keep_dims=True))
    length = op.reduce_l2(centred, _PLANE, keep_dims=True)
    deviation = op.divide(length, np.float32(math.sqrt(math.prod(image.shape) - 1)))
    return op.divide(centred, op.maximum(deviation, np.float32(255e-6)))


def _group_norm(
    means: Node, lengths: Node, pixels: int, weight: np.ndarray, bias: np.ndarray
) -> tuple[Node, Node]:
    """From each channel's mean and Euclidean length, which spares OpenVINO two transpositions."""
    grouped, members = [1, GROUPS, -1], weight.size // GROUPS

    def over_group(values: Node, count: int) -> Node:
        total = op.reduce_sum(op.reshape(values, grouped, False), [2], keep_dims=True)
        return op.multiply(total, np.float32(1 / count))

    mean = over_group(means, members)
    squares = over_group(op.multiply(lengths, lengths), members * pixels)
    variance = op.add(
        op.relu(op.subtract(squares, op.multiply(mean, mean))), np.float32(NORM_EPSILON)
    )
    scale = op.multiply(op.power(variance, np.float32(-0.5)), weight.reshape(grouped))
    shift = op.subtract(bias.reshape(grouped), op.multiply(mean, scale))
    return op.reshape(scale, weight.shape, False), op.reshape(shift, weight.shape, False)


def _in_8_bits(features: Node) -> _Levels:
    """They follow a ReLU, so they run from zero to their greatest."""
    greatest = op.reduce_max(op.reduce_max(features, _PLANE, keep_dims=True), [1], keep_dims=True)
    top, limits = op.add(greatest, np.float32(1e-12)), (np.float32(0), np.float32(255))
    levels = op.multiply(features, op.divide(limits[1], top))
    return _Levels(op.fake_quantize(levels, *limits, *limits, 256), op.divide(top, limits[1]))


def _stored(kernels: np.ndarray) -> Node | np.ndarray:
    """In 8 bits with a scale for each kernel. Not the stem's, which sees the image itself."""
    if kernels.shape[1] == 1:
        return kernels
    scales = np.maximum(np.abs(kernels).max(axis=(1, 2, 3), keepdims=True), 1e-20) / 127
    codes = op.constant(np.round(kernels / scales).astype(np.int8))
    return op.multiply(op.convert(codes, "f32"), scales)


def _convolution(inputs: Node, kernels: Node | np.ndarray, stride: int, side: int) -> Node:
    padding = [side // 2] * 2
    return op.convolution(inputs, kernels, [stride] * 2, padding, padding, [1, 1])


def _by_channel(values: np.ndarray) -> np.ndarray:
    return values[None, :, None, None]
