"""What training minimises. Every loss here gives one number for each film."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Objective:
    """What is added to the cross-entropy, each with its weight."""

    smoothing: float = 0.0
    """Label smoothing (Szegedy et al., 2016)."""
    boxes: float = 0.0
    """Draws the class activation map to the radiologists' boxes, in films that have any."""
    other_findings: float = 0.0
    """The chance of pneumonia that a film with another finding is trained towards.

    At zero, the network learns to pass faint pneumonias along with the opacities they resemble.
    """


def balancing_weights(targets: Tensor) -> Tensor:
    """Loss weights that give both classes the same total, and the examples a mean of one."""
    counts = torch.bincount(targets, minlength=2)
    return len(targets) / (counts.count_nonzero() * counts.clamp_min(1))


def box_cover(boxes: Tensor, grid: Tensor, cells: int) -> Tensor:
    """How much of each cell of a changed film's map lies in a box. `grid` is from `augment`."""
    every = max(grid.shape[1] // (8 * cells), 1)
    points = (grid[:, None, every // 2 :: every, every // 2 :: every] + 1) / 2
    corners = boxes[:, :, None, None]
    inside = ((points > corners[..., :2]) & (points < corners[..., 2:])).all(dim=4).any(dim=1)
    return functional.adaptive_avg_pool2d(inside.float(), cells)


def box_loss(log_odds: Tensor, cover: Tensor) -> Tensor:
    """How far the map's softmax is from the boxes (Kullback-Leibler). Zero with no box in view."""
    wanted = functional.normalize(cover.flatten(1), p=1)
    found = log_odds.flatten(1).log_softmax(dim=1)
    return (torch.xlogy(wanted, wanted) - wanted * found).sum(dim=1)
