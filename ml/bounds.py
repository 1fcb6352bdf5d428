"""How much one site's update may count, so that a broken site cannot wreck the aggregate.

Both bounds are relative to the round's median site, which a minority cannot move far.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

MAX_WEIGHT_RATIO = 2
MAX_NORM_RATIO = 3


@dataclass(frozen=True)
class Share:
    weight: float
    """The site's part of the mean. A round's add up to one."""
    scale: float
    """What its delta is multiplied by: one, or less if the delta was too long."""


def shares(examples: Sequence[int], norms: Sequence[float], bounded: bool = True) -> list[Share]:
    """For updates with these example counts and Euclidean norms.

    More images mean more steps, and a walk gets further by the root of its steps. So norms are
    compared after dividing by the root of the count.

    >>> [share.weight for share in shares([100, 100, 10_000], [1, 1, 10])]
    [0.25, 0.25, 0.5]
    >>> [round(share.scale, 2) for share in shares([100, 100, 100], [1, 1, 100])]
    [1.0, 1.0, 0.03]
    """
    paces = [norm / math.sqrt(count) for count, norm in zip(examples, norms, strict=True)]
    most_examples = MAX_WEIGHT_RATIO * statistics.median(examples) if bounded else math.inf
    # The lower median, so that of two sites the steadier one sets the bound.
    most_pace = MAX_NORM_RATIO * statistics.median_low(paces) if bounded else math.inf
    counted = [min(count, most_examples) for count in examples]
    return [
        Share(count / sum(counted), most_pace / pace if pace > most_pace else 1.0)
        for count, pace in zip(counted, paces, strict=True)
    ]
