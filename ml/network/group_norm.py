"""GroupNorm with faster passes for narrow groups on the CPU.

PyTorch's channels-last kernels vectorise within a group, which our first stages' groups of 4 and 8
channels cannot fill. They would take a quarter of each training step.
"""

from typing import Any

import torch
from torch import Tensor, nn

_VECTOR_WIDTH = 16


class GroupNorm(nn.GroupNorm):
    def forward(self, features: Tensor) -> Tensor:
        is_narrow = self.num_channels // self.num_groups < _VECTOR_WIDTH
        is_slow = features.is_cpu and features.is_contiguous(memory_format=torch.channels_last)
        if is_narrow and is_slow and features.requires_grad:
            parts = features, self.weight, self.bias, self.num_groups, self.eps
            return _ByChannel.apply(*parts)  # type: ignore[no-any-return]
        return super().forward(features)


class _ByChannel(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float
    ) -> Tensor:
        pixels = x.shape[2] * x.shape[3]
        products, sums = _sums(x, x, centres=weight.new_zeros(x.shape[:2]))
        mean = _group_mean(sums, groups) / pixels
        variance = _group_mean(products, groups) / pixels - mean**2
        inverse = (variance.clamp_min(0) + eps).rsqrt()
        ctx.groups = groups
        ctx.save_for_backward(x, weight, mean, inverse)
        scale, shift = _as_factors(x, inverse * weight, bias - mean * inverse * weight)
        return (x * scale).add_(shift)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        x, weight, mean, inverse = ctx.saved_tensors
        dy = gradients[0].contiguous(memory_format=torch.channels_last)
        products, d_bias = _sums(dy, x, centres=mean)
        d_weight, pixels = products * inverse, x.shape[2] * x.shape[3]
        of_x = -_group_mean(d_weight * weight, ctx.groups) / pixels * inverse**2
        constant = -_group_mean(d_bias * weight, ctx.groups) / pixels * inverse - of_x * mean
        of_dy, of_x, constant = _as_factors(x, inverse * weight, of_x, constant)
        dx = (x * of_x).add_(constant).addcmul_(dy, of_dy)
        return dx, d_weight.sum(dim=0), d_bias.sum(dim=0), None, None


def _sums(a: Tensor, b: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Of a·(b - centres) and of a, by image and channel, in one pass of a BatchNorm kernel."""
    ones, only_sums = torch.ones_like(centres[0]), [False, True, True]
    by_image = [
        torch.ops.aten.native_batch_norm_backward(
            a[i : i + 1], b[i : i + 1], ones, centres[i], ones, None, None, False, 0, only_sums
        )[1:]
        for i in range(len(a))
    ]
    products, sums = map(torch.stack, zip(*by_image, strict=True))
    return products, sums


def _group_mean(by_channel: Tensor, groups: int) -> Tensor:
    """Each channel's value replaced by the mean over its group."""
    grouped = by_channel.view(len(by_channel), groups, -1)
    return grouped.mean(dim=2, keepdim=True).expand_as(grouped).flatten(1)


def _as_factors(like: Tensor, *by_channel: Tensor) -> list[Tensor]:
    return [each.to(like.dtype)[..., None, None] for each in by_channel]
