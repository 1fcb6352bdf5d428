import pytest
import torch
import torchvision
from torch import nn

from ml.network import initial_weights
from ml.network.se_resnet import BasicBlock, SEResNet18, SqueezeExcite, group_norm, standardise


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def layers(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


def with_random_affine(layer):
    nn.init.normal_(layer.weight)
    nn.init.normal_(layer.bias)
    return layer, layer.weight[:, None, None], layer.bias[:, None, None]


def test_structure_is_the_papers():
    network = SEResNet18()

    assert sum(parameter.numel() for parameter in network.parameters()) == 11_260_346
    assert network.conv1.weight.shape == (64, 1, 7, 7)
    assert [norm.num_groups for norm in layers(network, nn.GroupNorm)] == [16] * 20
    assert not layers(network, nn.BatchNorm2d)
    bottlenecks = [se.reduce.out_features for se in layers(network, SqueezeExcite)]
    assert bottlenecks == [4, 4, 8, 8, 16, 16, 32, 32]
    assert network(torch.randn(3, 1, 64, 64)).shape == (3, 2)


def test_with_batch_norm_and_no_se_it_is_torchvisions_resnet18():
    reference = torchvision.models.resnet18(num_classes=2)
    reference.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    network = SEResNet18(norm_layer=nn.BatchNorm2d, se_layer=nn.Identity)
    network.load_state_dict(reference.state_dict())
    images = torch.randn(2, 1, 64, 64)

    torch.testing.assert_close(network(images), reference(images))


def test_group_norm_formula():
    layer, scale, shift = with_random_affine(group_norm(32))
    features = torch.randn(3, 32, 5, 5) * 3 + 1
    groups = features.view(3, 16, -1)
    variance, mean = torch.var_mean(groups, dim=2, keepdim=True, correction=0)
    normalised = ((groups - mean) / (variance + 1e-5).sqrt()).view_as(features)

    torch.testing.assert_close(layer(features), normalised * scale + shift)


def test_batch_norm_formula_in_training_and_afterwards():
    layer, scale, shift = with_random_affine(SEResNet18(norm_layer=nn.BatchNorm2d).bn1)
    features = torch.randn(4, 64, 5, 5) * 3 + 1
    variance, mean = torch.var_mean(features, dim=(0, 2, 3), keepdim=True, correction=0)

    by_batch = (features - mean) / (variance + 1e-5).sqrt()
    torch.testing.assert_close(layer(features), by_batch * scale + shift)

    moving_mean, moving_variance = 0.1 * mean, 0.9 + 0.1 * variance * 100 / 99
    by_averages = (features - moving_mean) / (moving_variance + 1e-5).sqrt()
    torch.testing.assert_close(layer.eval()(features), by_averages * scale + shift)


def test_squeeze_excite_formula():
    layer, features = SqueezeExcite(64), torch.randn(2, 64, 3, 5)
    squeezed = features.sum(dim=(2, 3)) / 15
    hidden = (squeezed @ layer.reduce.weight.T + layer.reduce.bias).clamp(min=0)
    gates = 1 / (1 + torch.exp(-(hidden @ layer.expand.weight.T + layer.expand.bias)))

    torch.testing.assert_close(layer(features), torch.einsum("nchw,nc->nchw", features, gates))


def test_se_scales_the_residual_branch_and_not_the_shortcut():
    block, features = BasicBlock(64, 64, 1, group_norm, SqueezeExcite), torch.rand(2, 64, 4, 4)
    assert not torch.allclose(block(features), features)

    nn.init.constant_(block.se.expand.bias, -100)
    torch.testing.assert_close(block(features), features)


@pytest.mark.parametrize(("norm", "independent"), [(group_norm, True), (nn.BatchNorm2d, False)])
def test_only_group_norm_ignores_the_rest_of_the_batch(norm, independent):
    network, images = SEResNet18(norm_layer=norm).train(), torch.randn(4, 1, 64, 64)

    assert torch.allclose(network(images)[:2], network(images[:2]), atol=1e-4) == independent


def test_standardising_removes_exposure_image_by_image():
    image = torch.rand(1, 1, 8, 8)
    plain, brighter = standardise(torch.cat([image, image * 0.3 + 0.6]))

    torch.testing.assert_close(plain, brighter)
    assert plain.std() == pytest.approx(1)


def test_scratch_weights_follow_their_seed_alone():
    first, again, other = (initial_weights.from_scratch(seed) for seed in (1, 1, 2))

    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert not torch.equal(first["conv1.weight"], other["conv1.weight"])


def test_a_transplant_computes_what_its_donor_did_on_the_image_behind_its_statistics():
    torch.manual_seed(0)
    donor = torchvision.models.resnet18()
    for layer in donor.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data *= torch.rand(layer.out_channels, 1, 1, 1) + 0.1
        elif isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
            nn.init.normal_(layer.weight)
            nn.init.normal_(layer.bias)
    grey = torch.rand(1, 1, 256, 256)
    donor.fc, network = nn.Identity(), SEResNet18(se_layer=nn.Identity)
    expected = donor(grey.expand(-1, 3, -1, -1))
    network.fc = nn.Identity()
    network.load_state_dict(initial_weights.transplant(donor.state_dict(), seed=0), strict=False)

    assert (network(grey) - expected).norm() < 0.02 * expected.norm()


def test_a_transplants_gates_are_open():
    network, features = SEResNet18(), torch.randn(1, 64, 4, 4)
    network.load_state_dict(
        initial_weights.transplant(torchvision.models.resnet18().state_dict(), 0)
    )

    torch.testing.assert_close(network.layer1[0].se(features), features, rtol=0.06, atol=0)


def test_the_class_activation_map_averages_to_the_logits():
    network, images = SEResNet18().eval(), torch.randn(2, 1, 96, 96)
    by_place = network.class_activation(images)

    assert by_place.shape == (2, 3, 3, 2)
    torch.testing.assert_close(by_place.mean(dim=(1, 2)), network(images))
