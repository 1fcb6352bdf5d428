"""Random changes that leave the diagnosis alone, applied to a whole batch on its device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

CROP_PIXELS = 7 / 8
"""Training sees crops with this share of the input's side, as ImageNet's 224 of 256 does."""
MIN_CROP_PIXELS = 64
NETWORK_STRIDE = 32


@dataclass(frozen=True)
class Augmentation:
    """How far each change goes. Those that are zero by default cost time, and are then skipped."""

    full_size: bool = False
    """Whether crops have as many pixels as the input, and not `crop_pixels`."""
    crop_side: tuple[float, float] = (0.62, 1.0)
    degrees: float = 12
    gamma: float = 1.9
    local_contrast: tuple[float, float] = (-0.35, 0.7)
    """Of detail up to a sixteenth of the film, which machines enhance by differing amounts."""
    sharpness: tuple[float, float] = (-1.0, 1.0)
    """From fully blurred (-1) through unchanged (0) to sharpened (1)."""
    noise: float = 0.02
    shrunk: float = 0.0
    """The share of films that are made smaller and given a border, as a collimator leaves."""
    warp: float = 0.0
    """How far parts of the film move against each other, as a share of half its side."""
    tone: float = 0.0
    """How far the contrast curve bends beyond gamma, and the exposure varies across the film."""
    softened: float = 0.0
    """The share of films that lose their fine detail, as a small copy does."""


@dataclass(frozen=True)
class Draws:
    """Random numbers for each film of a batch, shaped to broadcast over its pixels."""

    films: int
    generator: torch.Generator

    def uniform(self, low: float, high: float) -> Tensor:
        shape, device = (self.films, 1, 1, 1), self.generator.device
        return low + (high - low) * torch.rand(shape, generator=self.generator, device=device)

    def chance(self, share: float) -> Tensor:
        return self.uniform(0, 1) < share

    def normal(self, channels: int, side: int) -> Tensor:
        shape = self.films, channels, side, side
        return torch.randn(shape, generator=self.generator, device=self.generator.device)

    def smooth(self, channels: int, side: int) -> Tensor:
        """A field that turns a few times across the film."""
        return _enlarged(self.normal(channels, 4), side)


def augment(images: Tensor, how: Augmentation, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The changed images, and where on its film each pixel lay, from -1 to 1 across and down."""
    draws = Draws(len(images), generator)
    side = images.shape[-1] if how.full_size else crop_pixels(images.shape[-1])
    grid = _framing(side, how, draws)
    crops = functional.grid_sample(images, grid, "bicubic", "border", align_corners=False)

    crops = crops.clamp(0, 1) ** (math.log(how.gamma) * draws.uniform(-1, 1)).exp()
    if how.tone:
        crops = _retoned(crops, how.tone, draws)
    if how.shrunk:
        border = draws.uniform(0, 1) * draws.chance(0.3)
        crops = torch.where(grid.abs().amax(dim=3)[:, None] > 1, border, crops)
    crops += draws.uniform(*how.local_contrast) * (crops - _blurred(crops, radius=side // 32))
    if how.softened:
        softness = draws.chance(how.softened) * draws.uniform(0.3, 1)
        crops = crops.lerp(_blurred(crops, radius=2), softness)
    crops += draws.uniform(*how.sharpness) * (crops - _blurred(crops, radius=1))
    return crops + draws.normal(1, side) * draws.uniform(0, how.noise), grid


def crop_pixels(input_size: int) -> int:
    """A crop's side, which must give the network's last stage as many cells as the whole film.

    A network that has learnt on 2 by 2 cells, all of them corners, cannot read 3 by 3.
    """
    same_cells = input_size - (input_size - 1) % NETWORK_STRIDE
    return max(round(input_size * CROP_PIXELS), same_cells, min(input_size, MIN_CROP_PIXELS))


def _framing(side: int, how: Augmentation, draws: Draws) -> Tensor:
    """Crop, rotate and warp. Never mirror: the heart has a side."""
    width, height = draws.uniform(*how.crop_side), draws.uniform(*how.crop_side)
    if how.shrunk:
        zoom = 1 + draws.chance(how.shrunk) * draws.uniform(0.2, 1)
        width, height = width * zoom, height * zoom
    across, down = (1 - width) * draws.uniform(-1, 1), (1 - height) * draws.uniform(-1, 1)
    angle = math.radians(how.degrees) * draws.uniform(-1, 1)
    cos, sin = angle.cos(), angle.sin()
    view = torch.cat([width * cos, -height * sin, across, width * sin, height * cos, down], dim=1)
    grid = functional.affine_grid(view.view(-1, 2, 3), [draws.films, 1, side, side], False)
    if how.warp:
        grid = grid + how.warp * draws.smooth(2, side).permute(0, 2, 3, 1)
    return grid


def _retoned(images: Tensor, strength: float, draws: Draws) -> Tensor:
    """Another machine's contrast curve, evening-out of large areas, exposure and window."""
    side = images.shape[-1]
    for waves in (2 * math.pi, 3 * math.pi):
        images = (
            images + draws.uniform(-strength / waves, strength / waves) * (waves * images).sin()
        )
    surroundings = _enlarged(functional.adaptive_avg_pool2d(images, 8), side)
    images = images + strength * draws.uniform(-0.4, 1) * (images - surroundings)
    images = images * (1 + 0.15 * strength * draws.smooth(1, side))
    black, white = (strength * draws.uniform(-0.2, 0.2) + end for end in (0, 1))
    return ((images - black) / (white - black)).clamp(0, 1)


def _enlarged(images: Tensor, side: int) -> Tensor:
    enlarged: Tensor = functional.interpolate(images, side, mode="bilinear")
    return enlarged


def _blurred(images: Tensor, radius: int) -> Tensor:
    # The batch as one image's channels, which is what the CPU's pooling kernel vectorises over.
    layout = torch.channels_last if images.is_cpu else torch.contiguous_format
    images = images.transpose(0, 1).contiguous(memory_format=layout)
    for reach in ((0, radius), (radius, 0)):
        window = [2 * each + 1 for each in reach]
        images = functional.avg_pool2d(images, window, 1, reach, count_include_pad=False)
    return images.transpose(0, 1)
