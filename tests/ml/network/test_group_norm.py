import pytest
import torch
from torch.nn import functional

from ml.network.se_resnet import group_norm


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.01)])
@pytest.mark.parametrize(("images", "channels"), [(1, 64), (3, 128)])
def test_the_values_and_gradients_are_pytorchs(dtype, tolerance, images, channels):
    torch.manual_seed(0)
    norm = group_norm(channels)
    for parameter in norm.parameters():
        parameter.data.normal_()
    x, dy = (
        (torch.randn(images, channels, 9, 7) + 1).to(dtype, memory_format=torch.channels_last)
        for _ in "xy"
    )
    inputs = x.requires_grad_(), norm.weight, norm.bias
    y = norm(x)
    exact = functional.group_norm(x.double(), 16, norm.weight.double(), norm.bias.double())

    assert "ByChannel" in y.grad_fn.name()
    gradients = torch.autograd.grad(y, inputs, dy), torch.autograd.grad(exact, inputs, dy.double())
    for ours, theirs in [(y, exact), *zip(*gradients, strict=True)]:
        assert (ours - theirs).float().norm() < tolerance * theirs.float().norm()
