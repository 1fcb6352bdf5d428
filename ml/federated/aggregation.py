"""From the sites' deltas to the round's. Memory does not grow with the number of sites."""

import math
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ml.federated.bounds import Share
from ml.network.layout import Arrays, unflattened


def combine(updates: Iterable[tuple[Arrays, Share]], by_median: bool, scratch: Path) -> Arrays:
    """The bounded deltas' weighted mean, or their median. It may use files in `scratch`."""
    bounded = (
        (delta if share.scale == 1 else {k: v * share.scale for k, v in delta.items()}, share)
        for delta, share in updates
    )
    if by_median:
        return median((delta for delta, _ in bounded), scratch)
    return mean((delta, share.weight) for delta, share in bounded)


def mean(updates: Iterable[tuple[Arrays, float]]) -> Arrays:
    """FedAvg (McMahan et al., 2017): the mean of (delta, weight) pairs, weighted by n_j / n.

    A weight that moved by +0.4 on 100 examples and by -0.2 on 300 moves by
    (0.4·100 - 0.2·300) / 400 = -0.05. Deltas are added one at a time, in the order given, so the
    result repeats bit for bit.
    """
    total: Arrays = {}
    counted = 0.0
    for delta, weight in updates:
        total = total or {name: np.zeros(each.shape, np.float32) for name, each in delta.items()}
        for name, tensor in total.items():
            tensor += delta[name] * weight
        counted += weight
    if not counted:
        raise ValueError("There is no update to aggregate.")
    for tensor in total.values():
        tensor /= counted
    return total


def median(deltas: Iterable[Arrays], scratch: Path, values_at_once: int = 4_000_000) -> Arrays:
    """Yin et al., 2018: each weight's median over the sites, whatever their sizes.

    The deltas go to a file as the rows of a matrix, which is read back a few columns at a time.
    """
    with tempfile.TemporaryFile(dir=scratch) as matrix:
        sites, shapes = 0, {}
        for delta in deltas:
            sites, shapes = sites + 1, {name: delta[name].shape for name in sorted(delta)}
            matrix.writelines(np.ascontiguousarray(delta[name]).data for name in shapes)
        if not sites:
            raise ValueError("There is no update to aggregate.")
        result = np.empty(sum(map(math.prod, shapes.values())), np.float32)
        width = max(values_at_once // sites, 1)
        for first in range(0, len(result), width):
            part = result[first : first + width]
            columns = np.empty((sites, len(part)), np.float32)
            for site, row in enumerate(columns):
                matrix.seek((site * len(result) + first) * columns.itemsize)
                matrix.readinto(row.data)
            columns.sort(axis=0)
            part[:] = (columns[(sites - 1) // 2] + columns[sites // 2]) / 2
    return unflattened(result, shapes)
