"""How much one site's update may count, so that a broken site cannot wreck the aggregate.

Both bounds are relative to the round's median site, which a minority cannot move far.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

MAX_WEIGHT_RATIO = 2
MAX_NORM_RATIO = 3
TELLING_EXAMPLES = 100
"""With fewer, a site hardly gets past its warm-up, and says nothing of what is usual."""


@dataclass(frozen=True)
class Share:
    weight: float
    """The site's part of the mean. A round's add up to one."""
    scale: float
    """What its delta is multiplied by: one, or less if the delta was too long."""


def shares(examples: Sequence[int], norms: Sequence[float], bounded: bool = True) -> list[Share]:
    """For updates with these example counts and Euclidean norms.

    More images mean more steps, and an update's norm grows with their square root. So norms are
    compared after dividing by the root of the bounded count.

    >>> [share.weight for share in shares([100, 100, 10_000], [1, 1, 1])]
    [0.25, 0.25, 0.5]
    >>> [round(share.scale, 2) for share in shares([100, 100, 100], [1, 1, 100])]
    [1.0, 1.0, 0.03]
    """
    if not bounded:
        return [Share(count / sum(examples), 1.0) for count in examples]
    sites = range(len(examples))
    telling = [site for site in sites if examples[site] >= TELLING_EXAMPLES and norms[site]]
    if 2 * len(telling) < len(sites):  # Or else a minority would set its own bounds.
        telling = list(sites)

    # Of two sites neither is the median, so there the smaller and the steadier one set the bounds.
    usual = [examples[site] for site in telling]
    most = MAX_WEIGHT_RATIO * min(statistics.median(usual), 2 * statistics.median_low(usual))
    counted = [min(count, most) for count in examples]
    paces = [norm / math.sqrt(count) for count, norm in zip(counted, norms, strict=True)]
    most_pace = MAX_NORM_RATIO * statistics.median_low(paces[site] for site in telling)
    return [
        Share(count / sum(counted), most_pace / pace if pace > most_pace else 1.0)
        for count, pace in zip(counted, paces, strict=True)
    ]
