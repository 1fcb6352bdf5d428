import math

import pytest
import torch
from torch.nn import functional

from ml.training import losses
from ml.training.augmentation import Augmentation, augment


def test_boxes_move_with_the_film():
    film = torch.zeros(40, 1, 224, 224)
    film[..., 112:168, 28:98] = 1
    boxes = torch.tensor([[28 / 224, 0.5, 98 / 224, 0.75], [0, 0, 0, 0]]).expand(40, 2, 4)
    plain = {"local_contrast": (0, 0), "sharpness": (0, 0), "noise": 0}
    only_framing = Augmentation(warp=0.04, **plain)
    crops, grid = augment(film, only_framing, torch.Generator().manual_seed(0))

    bright = functional.adaptive_avg_pool2d(crops[:, 0], 7)
    assert (losses.box_cover(boxes, grid, cells=7) - bright).abs().max() < 0.15
    assert bright.std(dim=0).max() > 0.3


def test_the_box_loss_is_least_where_the_map_is_hot_in_the_box():
    cover = torch.zeros(3, 7, 7)
    cover[:, 2, 1:3] = 1
    maps = torch.stack([30 * cover[0], torch.zeros(7, 7), 30 * cover[0].flip(1)])

    inside, flat, outside = losses.box_loss(maps, cover).tolist()
    assert (inside, flat) == pytest.approx((0, math.log(49 / 2)), abs=1e-5)
    assert outside > flat


def test_a_film_with_no_box_teaches_the_map_nothing():
    log_odds = torch.linspace(-3, 3, 49).view(1, 7, 7).requires_grad_()
    loss = losses.box_loss(log_odds, torch.zeros(1, 7, 7))

    assert loss.item() == 0
    assert not torch.autograd.grad(loss, log_odds)[0].any()
