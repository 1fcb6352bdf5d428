"""The NumPy side of the weights, against PyTorch's."""

import numpy as np
import pytest
import safetensors.torch
import torch

from ml.federated.deltas import AGGREGATE_LEVELS, Delta
from ml.network import initial_weights, weights
from ml.network.layout import SHAPES
from ml.network.tensors import as_arrays, as_tensors


@pytest.fixture(scope="module")
def start():
    return initial_weights.from_scratch(0)


def test_the_layout_is_the_networks_and_in_its_order(start):
    assert list(SHAPES.items()) == [(name, tensor.shape) for name, tensor in start.items()]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_what_pytorch_stored_opens_unchanged(start, dtype):
    stored = {name: tensor.to(dtype) for name, tensor in start.items()}
    opened = as_tensors(weights.from_bytes(safetensors.torch.save(stored)))

    torch.testing.assert_close(opened, {k: v.float() for k, v in stored.items()}, rtol=0, atol=0)


def test_a_step_gives_the_bytes_that_pytorch_gives(start):
    step = Delta.rounded(as_arrays(initial_weights.from_scratch(1)), AGGREGATE_LEVELS)
    codes, scales = as_tensors(step.codes), as_tensors(step.scales)
    expected = {
        name: (codes[name].view(len(scales[name]), -1) * scales[name]).view(base.shape) + base
        for name, base in start.items()
    }

    assert weights.to_bytes(step.added_to(as_arrays(start))) == safetensors.torch.save(expected)


@pytest.mark.parametrize("store", [weights.to_bytes, weights.to_bytes_in_bf16])
def test_kernels_in_channels_last_order_are_stored_in_the_usual_one(store):
    kernels = torch.randn(4, 3, 2, 2).to(memory_format=torch.channels_last).numpy()

    np.testing.assert_allclose(weights.as_stored(store({"w": kernels}))["w"], kernels, rtol=2**-8)
