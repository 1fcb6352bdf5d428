"""The integer grid that a group's updates share, since masks cancel only on one.

A fixed rotation spreads each update evenly over its coordinates (Suresh et al., 2017). One step
size then fits all the layers, and follows from the updates' lengths alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.federated import bounds, masking
from ml.federated.deltas import UPDATE_LEVELS
from ml.network.layout import SHAPES, Arrays, unflattened
from ml.network.weights import InvalidWeights

REACH = 2.8
"""In standard deviations of the longest update's coordinates. The few beyond it are clipped."""
_SIDE = 32
_BLOCK = _SIDE**2
_LENGTH_MARGIN = 1.2


@dataclass(frozen=True)
class Grid:
    names: Sequence[str]
    """The tensors that are trained. The others do not travel."""
    examples: Sequence[int]
    norms: Sequence[float]
    """Each site's, as it states them. The sites work out the grid and the bounds for themselves."""

    @property
    def shares(self) -> list[bounds.Share]:
        return bounds.shares(self.examples, self.norms)

    @property
    def bits(self) -> int:
        """The fewest that hold the sum: 6 for three sites, and 8 for up to 18."""
        return (2 * UPDATE_LEVELS * len(self.norms)).bit_length()

    @property
    def levels(self) -> int:
        """On each side of zero, for each site."""
        return int((2**self.bits - 1) // (2 * len(self.norms)))

    @property
    def length(self) -> int:
        return math.ceil(sum(math.prod(SHAPES[name]) for name in self.names) / _BLOCK) * _BLOCK

    @property
    def packed_bytes(self) -> int:
        return self.bits * self.length // 8

    @property
    def step(self) -> float:
        return REACH * max(self._lengths) / math.sqrt(self.length) / self.levels or 1.0

    @property
    def _lengths(self) -> list[float]:
        return [s.weight * s.scale * norm for s, norm in zip(self.shares, self.norms, strict=True)]

    @property
    def unsigned(self) -> np.dtype:
        return np.min_scalar_type(2**self.bits - 1)

    def integers(self, site: int, delta: Arrays) -> tuple[np.ndarray, Arrays]:
        """The site's bounded and weighted term, and what rounding it left out of the delta."""
        share = self.shares[site]
        steps = _rotated(self._flat(delta))
        steps *= share.weight * share.scale / self.step
        codes = np.rint(steps)
        codes.clip(-self.levels, self.levels, out=codes)
        steps -= codes
        steps *= self.step / share.weight
        return codes.astype(np.int32).astype(self.unsigned), self._tensors(_rotated_back(steps))

    def signed(self, total: np.ndarray) -> np.ndarray:
        spare = 8 * total.itemsize - self.bits
        return np.asarray((total << spare).view(f"i{total.itemsize}") >> spare)

    def mean(self, total: np.ndarray) -> Arrays | None:
        """None if the sum is longer than its terms can make it, as when one of them is garbage."""
        codes = self.signed(total).astype(np.float32)
        rounding = math.sqrt(len(self.norms) * self.length / 12)
        if length_of([codes]) > _LENGTH_MARGIN * (sum(self._lengths) / self.step + rounding):
            return None
        moved = _rotated_back(codes)
        moved *= self.step
        still = {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}
        return still | self._tensors(moved)

    def pack(self, integers: np.ndarray) -> bytes:
        """A plane for each bit."""
        return b"".join(np.packbits(integers & (1 << bit)).tobytes() for bit in range(self.bits))

    def unpack(self, content: bytes) -> np.ndarray:
        if len(content) != self.packed_bytes:
            raise InvalidWeights(f"It has {len(content):,} bytes, and not {self.packed_bytes:,}.")
        integers = np.zeros(self.length, self.unsigned)
        for bit, plane in enumerate(np.frombuffer(content, np.uint8).reshape(self.bits, -1)):
            integers += np.unpackbits(plane) * self.unsigned.type(1 << bit)
        return integers

    def _flat(self, delta: Arrays) -> np.ndarray:
        flat = np.zeros(self.length, np.float32)
        for name, part in self._tensors(flat).items():
            part[...] = delta[name]
        return flat

    def _tensors(self, flat: np.ndarray) -> Arrays:
        return unflattened(flat, {name: SHAPES[name] for name in self.names})


def length_of(tensors: Sequence[np.ndarray]) -> float:
    """Euclidean, over them all."""
    flat = (each.ravel("K") for each in tensors)
    return math.sqrt(sum(np.einsum("i,i->", each, each, dtype=np.float64) for each in flat))


def stated_norm(delta: Arrays) -> float:
    """Rounded up in steps of about a fifth, since the hub and the other sites see it."""
    norm = length_of([*delta.values()])
    return round(2 ** (math.ceil(4 * math.log2(norm)) / 4), 12) if norm else 0.0


def _rotated(flat: np.ndarray) -> np.ndarray:
    """This and the next two overwrite what they are given."""
    flat *= _signs(len(flat))
    return _mixed(flat)


def _rotated_back(flat: np.ndarray) -> np.ndarray:
    flat = _mixed(flat)
    flat *= _signs(len(flat))
    return flat


def _mixed(flat: np.ndarray) -> np.ndarray:
    """A Hadamard transform of each 1,024 evenly spaced coordinates. It is its own inverse."""
    hadamard = np.ones((1, 1), np.float32)
    while len(hadamard) < _SIDE:
        hadamard = np.block([[hadamard, hadamard], [hadamard, -hadamard]])
    once = hadamard @ flat.reshape(_SIDE, -1)
    blocks = _SIDE, _SIDE, -1
    np.matmul(hadamard / _SIDE, once.reshape(blocks), out=flat.reshape(blocks))
    return flat


def _signs(length: int) -> np.ndarray:
    """Public, and the same on every machine."""
    bits = np.unpackbits(masking.keystream(bytes(32), np.empty(length // 8, np.uint8)))
    return bits.view(np.int8) * np.int8(2) - np.int8(1)
