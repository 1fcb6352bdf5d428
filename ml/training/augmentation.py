"""Random changes that leave the diagnosis alone, applied to a whole batch on its device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

CROP_PIXELS = 7 / 8
"""Training sees crops with this share of the input's side, as ImageNet's 224 of 256 does."""
MIN_CROP_PIXELS = 64
NETWORK_STRIDE = 32
CROP_SIDE = (0.62, 1.0)
MAX_ROTATION = math.radians(12)
MAX_GAMMA = 1.9
LOCAL_CONTRAST = (-0.35, 0.7)
"""Of detail up to a sixteenth of the film, which X-ray machines enhance by differing amounts."""
SHARPNESS = (-1.0, 1.0)
"""From fully blurred (-1) through unchanged (0) to sharpened (1)."""
MAX_NOISE = 0.02


def augment(images: Tensor, generator: torch.Generator) -> Tensor:
    """Crop, rotate, and vary contrast, sharpness and noise. Never mirror: the heart has a side."""

    def uniform(low: float, high: float) -> Tensor:
        draws = torch.rand(len(images), 1, 1, 1, generator=generator)
        return (low + (high - low) * draws).to(images.device)

    width, height = uniform(*CROP_SIDE), uniform(*CROP_SIDE)
    across, down = (1 - width) * uniform(-1, 1), (1 - height) * uniform(-1, 1)
    angle = uniform(-MAX_ROTATION, MAX_ROTATION)
    cos, sin = angle.cos(), angle.sin()
    view = torch.cat([width * cos, -height * sin, across, width * sin, height * cos, down], dim=1)
    side = crop_pixels(images.shape[-1])
    grid = functional.affine_grid(view.view(-1, 2, 3), [len(images), 1, side, side], False)
    crops = functional.grid_sample(images, grid, "bicubic", "border", align_corners=False)

    crops = crops.clamp(0, 1) ** (MAX_GAMMA ** uniform(-1, 1))
    crops += uniform(*LOCAL_CONTRAST) * (crops - _blurred(crops, radius=side // 32))
    crops += uniform(*SHARPNESS) * (crops - _blurred(crops, radius=1))
    noise = torch.randn(crops.shape, generator=generator).to(images.device)
    return crops + uniform(0, MAX_NOISE) * noise


def crop_pixels(input_size: int) -> int:
    """A crop's side, which must give the network's last stage as many cells as the whole film.

    A network that has learnt on 2 by 2 cells, all of them corners, cannot read 3 by 3.
    """
    same_cells = input_size - (input_size - 1) % NETWORK_STRIDE
    return max(round(input_size * CROP_PIXELS), same_cells, min(input_size, MIN_CROP_PIXELS))


def _blurred(images: Tensor, radius: int) -> Tensor:
    # The batch as one image's channels, which is what the pooling kernel vectorises over.
    images = images.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    for reach in ((0, radius), (radius, 0)):
        window = [2 * each + 1 for each in reach]
        images = functional.avg_pool2d(images, window, 1, reach, count_include_pad=False)
    return images.transpose(0, 1)
