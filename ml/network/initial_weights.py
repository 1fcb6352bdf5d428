"""Where a run starts when it does not start from the served model."""

import torch
from torch import nn

from ml.network.layout import GROUPS, NORM_EPSILON
from ml.network.se_resnet import Architecture, SEResNet18, Weights

IMAGENET_MODEL = "resnet18.tv_in1k"
OPEN_GATE = 3.0
"""An SE bias that passes 95% of every channel, so the block starts as ImageNet trained it."""


def from_scratch(seed: int, architecture: Architecture = SEResNet18) -> Weights:
    """He initialisation, drawn from a generator of its own so that it repeats in any thread."""
    generator = torch.Generator().manual_seed(seed)
    network = architecture()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", generator=generator)
        elif isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.01, generator=generator)
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return network.state_dict()


def from_imagenet(seed: int) -> Weights:
    """Downloads the ResNet-18 from Hugging Face on first use."""
    import timm  # Takes seconds, and only this start needs it.

    return transplant(timm.create_model(IMAGENET_MODEL, pretrained=True).state_dict(), seed)


def transplant(resnet18: Weights, seed: int) -> Weights:
    """A colour ResNet-18 with BatchNorm, as our network with a new head and open SE gates."""
    weights = from_scratch(seed)
    for name in resnet18:
        if name.endswith(".running_mean"):
            weights |= _as_group_norm(resnet18, name.removesuffix(".running_mean"))
    for name, tensor in weights.items():
        if name.endswith("se.expand.bias"):
            tensor.fill_(OPEN_GATE)
    weights["conv1.weight"] = weights["conv1.weight"].sum(dim=1, keepdim=True)
    return weights


def _as_group_norm(resnet18: Weights, norm: str) -> Weights:
    """A convolution and a GroupNorm that give what it and BatchNorm gave, on an average image.

    BatchNorm scales each channel by itself, and GroupNorm a whole group alike. So each channel's
    deviation moves into its kernel, and what is left of its mean into the norm's scale and shift.
    """
    convolution = norm.replace("bn", "conv").replace("downsample.1", "downsample.0") + ".weight"
    deviation = (resnet18[f"{norm}.running_var"] + NORM_EPSILON).sqrt()
    kernels = resnet18[convolution] / deviation[:, None, None, None]
    means = (resnet18[f"{norm}.running_mean"] / deviation).view(GROUPS, -1)
    offsets = means - means.mean(dim=1, keepdim=True)
    group_deviation = (1 + offsets.square().mean(dim=1, keepdim=True)).sqrt()
    scale = resnet18[f"{norm}.weight"].view(GROUPS, -1)
    return {
        # Back to their old size, which the norm ignores but the learning rate does not.
        convolution: kernels * resnet18[convolution].norm() / kernels.norm(),
        f"{norm}.weight": (scale * group_deviation).flatten(),
        f"{norm}.bias": resnet18[f"{norm}.bias"] - (scale * offsets).flatten(),
    }
