"""Weight deltas as they travel: rounded to a few levels, as compressed safetensors.

Each tensor becomes int8 codes under its own name, with a scale for each row beside it. Few levels
make few distinct bytes, which compression then packs into about three bits each.
"""

import math
from dataclasses import dataclass

import imagecodecs
import numpy as np

from ml.network import weights
from ml.network.layout import SHAPES, Arrays, Shape
from ml.network.weights import InvalidWeights

UPDATE_LEVELS = 7
"""On each side of zero. So coarse a rounding does no harm only because its error is carried."""
AGGREGATE_LEVELS = 63
MAX_BYTES = 12_000_000
"""Packed or unpacked: a byte for each of 11.3 million parameters, and the scales."""
MAX_SCALE = 1e12
_SCALE = "/scale"


@dataclass(frozen=True)
class Delta:
    codes: Arrays
    scales: Arrays

    @classmethod
    def rounded(cls, exact: Arrays, levels: int) -> "Delta":
        """A row of (0.7, -0.33, 0.04) at 7 levels becomes (7, -3, 0), with a scale of 0.1."""
        codes, scales = {}, {}
        for name, tensor in exact.items():
            rows = _rows(tensor)
            scales[name] = np.abs(rows).max(axis=1, keepdims=True) / levels
            steps = rows / np.maximum(scales[name], np.finfo(np.float32).tiny)
            codes[name] = np.rint(steps, out=steps).astype(np.int8).reshape(tensor.shape)
        return cls(codes, scales)

    def values(self) -> Arrays:
        return {name: self._value(name) for name in self.codes}

    def added_to(self, base: Arrays) -> Arrays:
        """One product and one sum for each weight, so every machine gets the same bits."""
        return {name: self._value(name) + tensor for name, tensor in base.items()}

    def error(self, exact: Arrays) -> Arrays:
        """What rounding left out, for the site to add to its next update (Seide et al., 2014)."""
        return {name: tensor - self._value(name) for name, tensor in exact.items()}

    def norm(self) -> float:
        """Euclidean, over all the weights."""
        total = 0.0
        for name, codes in self.codes.items():
            rows = _rows(codes).astype(np.float32)
            squares = np.einsum("ij,ij->i", rows, rows)
            total += float(np.sum(squares * self.scales[name][:, 0].astype(np.float64) ** 2))
        return math.sqrt(total)

    def _value(self, name: str) -> np.ndarray:
        codes = self.codes[name]
        return np.reshape(_rows(codes) * self.scales[name], codes.shape)

    def pack(self) -> bytes:
        tensors = self.codes | {name + _SCALE: scale for name, scale in self.scales.items()}
        return bytes(imagecodecs.zstd_encode(weights.to_bytes(tensors), level=1))

    @classmethod
    def unpack(cls, content: bytes) -> "Delta":
        """Raises, naming the cause, unless it is a finite delta of the network."""
        try:
            tensors = weights.as_stored(bytes(imagecodecs.zstd_decode(content, out=MAX_BYTES)))
        except imagecodecs.ZstdError:
            detail = "The content is not zstd, is cut short, or unpacks to more than a delta."
            raise InvalidWeights(detail) from None
        expected: dict[str, tuple[Shape, type[np.generic]]] = {}
        for name, shape in SHAPES.items():
            expected[name] = shape, np.int8
            expected[name + _SCALE] = (_row_count(shape), 1), np.float32
        weights.check_fit(tensors, expected)
        scales = {name: tensors[name + _SCALE] for name in SHAPES}
        for name, scale in scales.items():
            if np.abs(scale).max() > MAX_SCALE:
                raise InvalidWeights(f"Tensor {name} holds numbers too large for a weight.")
        return cls({name: tensors[name] for name in scales}, scales)


def _rows(tensor: np.ndarray) -> np.ndarray:
    return tensor.reshape(_row_count(tensor.shape), -1)


def _row_count(shape: Shape) -> int:
    return shape[0] if len(shape) > 1 else 1
