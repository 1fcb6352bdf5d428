"""The networks that the paper compares, each with one grey channel in and two logits out."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torchvision import models

from ml.network.se_resnet import Architecture, SEResNet18

GN, BN, RESNET, ALEXNET, VGG = "SE-ResNet-GN", "SE-ResNet-BN", "ResNet-18", "AlexNet", "VGG-11"


def architecture(name: str, input_size: int) -> Architecture:
    named: dict[str, Architecture] = {
        GN: SEResNet18,
        BN: partial(SEResNet18, norm_layer=nn.BatchNorm2d),
        RESNET: partial(SEResNet18, norm_layer=nn.BatchNorm2d, se_layer=nn.Identity),
        ALEXNET: partial(_classic, models.alexnet, input_size),
        VGG: partial(_classic, models.vgg11, input_size),
    }
    return named[name]


def _classic(build: Callable[..., nn.Module], input_size: int) -> nn.Module:
    """torchvision's network, its first dense layer sized to the input as the original's is."""
    with torch.device("meta"):
        original = build(num_classes=2)
        colour, *features = original.get_submodule("features").children()
        grey = nn.Conv2d(1, colour.out_channels, colour.kernel_size, colour.stride, colour.padding)  # type: ignore[arg-type]
        body = nn.Sequential(grey, *features)
        _, channels, side, _ = body(torch.empty(1, 1, input_size, input_size)).shape
        head = list(original.get_submodule("classifier").children())
        first = next(index for index, layer in enumerate(head) if isinstance(layer, nn.Linear))
        head[first] = nn.Linear(channels * side * side, 4096)
        network = nn.Sequential(body, nn.AdaptiveAvgPool2d(side), nn.Flatten(), *head)
    return network.to_empty(device="cpu")
