"""Federated averaging's schedule (McMahan et al., 2017): who trains, and when to stop."""

import math
import random
from collections.abc import Collection, Sequence

MIN_IMPROVEMENT = 1e-3


def choose_sites(
    able: Collection[int], fraction: float, seed: int, chosen: Collection[int] = (), least: int = 1
) -> list[int]:
    """The sites to add to `chosen` so that max(C·J, `least`) of the J `able` ones train.

    >>> len(choose_sites(range(10), fraction=0.3, seed=1))
    3
    """
    # Rounded first: 0.29 * 100 is 28.999999999999996.
    wanted = max(math.floor(round(fraction * len(able), 9)), least)
    others = sorted(set(able) - set(chosen))
    random.Random(seed).shuffle(others)
    return sorted(others[: max(wanted - len(chosen), 0)])


def training_seed(run_seed: int, position: int, site: int) -> int:
    """By the round's position in its run, so that a run repeats whenever it is started."""
    return run_seed * 1_000_003 + position * 1_009 + site


def has_converged(losses: Sequence[float], patience: int) -> bool:
    """Whether the last `patience` rounds all failed to improve on the best loss before them."""
    if len(losses) <= patience:
        return False
    return min(losses[-patience:]) > min(losses[:-patience]) - MIN_IMPROVEMENT
