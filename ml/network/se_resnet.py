"""SE-ResNet-18 with GroupNorm (Cao, Han and Liu, FL-SE-ResNet-GN)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ml.network.group_norm import GroupNorm
from ml.network.layout import GROUPS, SE_REDUCTION, frozen_parts

Layer = Callable[[int], nn.Module]
"""Builds a layer for a number of channels."""

Architecture = Callable[[], nn.Module]
Weights = dict[str, Tensor]


def group_norm(channels: int) -> nn.GroupNorm:
    """Wu and He, 2018. It ignores the rest of the batch, so each site may pick its batch size."""
    return GroupNorm(GROUPS, channels)


class SqueezeExcite(nn.Module):
    """Hu, Shen and Sun, 2018: scales each channel by a gate computed from all channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(channels, channels // SE_REDUCTION)
        self.expand = nn.Linear(channels // SE_REDUCTION, channels)

    def forward(self, features: Tensor) -> Tensor:
        # The gradient of `mean` would be a whole tensor, and not in channels-last order.
        means = features.sum(dim=(2, 3)) / math.prod(features.shape[2:])
        gates: Tensor = self.expand(self.reduce(means).relu()).sigmoid()
        return features * gates[:, :, None, None]


class BasicBlock(nn.Module):
    """He et al., 2016, with the residual branch scaled by `se_layer` before the addition."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, norm_layer: Layer, se_layer: Layer
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = norm_layer(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = norm_layer(outputs)
        self.se = se_layer(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1:
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, norm_layer(outputs))

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn1(self.conv1(features)).relu_()
        residual = self.se(self.bn2(self.conv2(residual)))
        return torch.relu_(residual.add_(self.downsample(features)))


class SEResNet18(nn.Module):
    """One grey channel in, two logits out.

    `norm_layer=nn.BatchNorm2d` gives SE-ResNet-BN, and `se_layer=nn.Identity` a plain ResNet.
    Layers keep torchvision's names, `bn` for any norm, so that ImageNet weights match by name.
    """

    def __init__(self, norm_layer: Layer = group_norm, se_layer: Layer = SqueezeExcite) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
            return nn.Sequential(
                BasicBlock(inputs, outputs, stride, norm_layer, se_layer),
                BasicBlock(outputs, outputs, 1, norm_layer, se_layer),
            )

        self.conv1 = nn.Conv2d(1, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = norm_layer(64)
        self.pool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = stage(64, 64, stride=1)
        self.layer2 = stage(64, 128, stride=2)
        self.layer3 = stage(128, 256, stride=2)
        self.layer4 = stage(256, 512, stride=2)
        self.fc = nn.Linear(512, 2)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.pooled_features(images))
        return logits

    def pooled_features(self, images: Tensor) -> Tensor:
        return self._features(images).mean(dim=(2, 3))

    def class_activation(self, images: Tensor) -> Tensor:
        """Zhou et al., 2016: the logits of each place, whose mean is exactly the image's."""
        logits: Tensor = self.fc(self._features(images).permute(0, 2, 3, 1))
        return logits

    def _features(self, images: Tensor) -> Tensor:
        # Pooling before the ReLU is the same, and faster.
        stem = self.pool(self.bn1(self.conv1(images))).relu_()
        features: Tensor = self.layer4(self.layer3(self.layer2(self.layer1(stem))))
        return features


def freeze(resnet: nn.Module, stages: int) -> None:
    """Stop those parts from learning, which spares their backward pass."""
    for part in frozen_parts(stages):
        resnet.get_submodule(part).requires_grad_(False)


def standardise(images: Tensor) -> Tensor:
    """Zero mean and unit variance within each image, so that exposure does not matter."""
    deviation, mean = torch.std_mean(images, dim=(1, 2, 3), keepdim=True)
    return (images - mean) / deviation.clamp_min(1e-6)
