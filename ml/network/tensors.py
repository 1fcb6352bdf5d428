"""Between NumPy's arrays and PyTorch's tensors, which only training needs. Both share memory."""

import torch

from ml.network.layout import Arrays
from ml.network.se_resnet import Weights


def as_tensors(arrays: Arrays) -> Weights:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def as_arrays(weights: Weights) -> Arrays:
    return {name: tensor.numpy() for name, tensor in weights.items()}
