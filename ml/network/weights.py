"""Weights as they travel and rest: safetensors, so that nothing is ever unpickled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, TensorSpec

from ml.network.layout import SHAPES, Arrays, Shape

Expected = Mapping[str, tuple[Shape, type[np.generic]]]

_NETWORK: Expected = {name: (shape, np.float32) for name, shape in SHAPES.items()}
_NUMPY_KINDS = {"F": "f", "I": "i", "U": "u"}


class InvalidWeights(Exception):
    """Tensors that do not fit the network."""


def to_bytes(weights: Arrays) -> bytes:
    # The library reads raw memory, and a trained kernel's is in channels-last order.
    return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in weights.items()})


def to_bytes_in_bf16(weights: Arrays) -> bytes:
    """Half the size, with all the range of fp32. NumPy lacks the type: it is fp32's upper half."""
    halves = {
        name: ((tensor.view(np.uint32) + 0x8000) >> 16).astype("<u2", order="C")
        for name, tensor in weights.items()
    }
    specs = {
        name: TensorSpec(
            dtype="bfloat16", shape=each.shape, data_ptr=each.ctypes.data, data_len=each.nbytes
        )
        for name, each in halves.items()
    }
    return safetensors.serialize(specs)


def as_stored(content: bytes) -> Arrays:
    """Only bf16 is changed, to fp32."""
    try:
        tensors = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
        return {name: _array(**stored) for name, stored in tensors}
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InvalidWeights(
            f"The content is not a safetensors file ({str(error)[:200]})."
        ) from None


def _array(dtype: str, shape: list[int], data: Any) -> np.ndarray:
    if dtype == "BF16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return np.frombuffer(data, f"<{_NUMPY_KINDS[dtype[0]]}{int(dtype[1:]) // 8}").reshape(shape)


def from_bytes(content: bytes) -> Arrays:
    """The numbers in fp32, whatever precision they were stored in."""
    return {
        name: tensor.astype(np.float32, copy=False) if tensor.dtype.kind == "f" else tensor
        for name, tensor in as_stored(content).items()
    }


def check_fit(tensors: Arrays, expected: Expected = _NETWORK) -> None:
    """Raise unless these are finite, with the names, shapes and types of the network's."""
    if odd_names := sorted(tensors.keys() ^ expected.keys()):
        fault = "missing" if odd_names[0] in expected else "not part of the network"
        raise InvalidWeights(f"Tensor {odd_names[0]} is {fault}.")
    for name, tensor in tensors.items():
        shape, dtype = expected[name]
        if tensor.shape != shape:
            raise InvalidWeights(f"Tensor {name} has shape {[*tensor.shape]}, not {[*shape]}.")
        if tensor.dtype != dtype:
            raise InvalidWeights(f"Tensor {name} holds {tensor.dtype}, not {dtype.__name__}.")
        if tensor.dtype.kind == "f" and not np.isfinite(tensor).all():
            raise InvalidWeights(f"Tensor {name} holds NaN or an infinity.")
