"""Weight deltas as they travel: rounded to a few levels, as compressed safetensors.

Each tensor becomes int8 codes under its own name, with a scale for each row beside it. Few levels
make few distinct bytes, which compression then packs into about three bits each.
"""

import math
from dataclasses import dataclass

import imagecodecs
import torch
from torch import Tensor

from ml.network import weights
from ml.network.se_resnet import Weights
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
    codes: Weights
    scales: Weights

    @classmethod
    def rounded(cls, exact: Weights, levels: int) -> "Delta":
        """A row of (0.7, -0.33, 0.04) at 7 levels becomes (7, -3, 0), with a scale of 0.1."""
        codes, scales = {}, {}
        for name, tensor in exact.items():
            rows = _rows(tensor)
            scales[name] = rows.abs().amax(dim=1, keepdim=True) / levels
            steps = rows / scales[name].clamp_min(torch.finfo().tiny)
            codes[name] = steps.round_().to(torch.int8).view(tensor.shape)
        return cls(codes, scales)

    def values(self) -> Weights:
        return {name: self._value(name) for name in self.codes}

    def added_to(self, base: Weights) -> Weights:
        """One product and one sum for each weight, so every machine gets the same bits."""
        return {name: self._value(name).add_(tensor) for name, tensor in base.items()}

    def error(self, exact: Weights) -> Weights:
        """What rounding left out, for the site to add to its next update (Seide et al., 2014)."""
        return {name: (tensor - self._value(name)).bfloat16() for name, tensor in exact.items()}

    def norm(self) -> float:
        """Euclidean, over all the weights."""
        by_row = (
            torch.linalg.vector_norm(_rows(codes).float(), dim=1) * self.scales[name][:, 0].double()
            for name, codes in self.codes.items()
        )
        return math.hypot(*(float(torch.linalg.vector_norm(norms)) for norms in by_row))

    def _value(self, name: str) -> Tensor:
        codes = self.codes[name]
        return _rows(codes).float().mul_(self.scales[name]).view(codes.shape)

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
        expected = {}
        for name, tensor in weights.layout().items():
            expected[name] = tensor.to(torch.int8)
            expected[name + _SCALE] = _rows(tensor)[:, :1]
        weights.check_fit(tensors, expected)
        scales = {name: tensors[name + _SCALE] for name in weights.layout()}
        for name, scale in scales.items():
            if scale.abs().max() > MAX_SCALE:
                raise InvalidWeights(f"Tensor {name} holds numbers too large for a weight.")
        return cls({name: tensors[name] for name in scales}, scales)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(len(tensor) if tensor.ndim > 1 else 1, -1)
