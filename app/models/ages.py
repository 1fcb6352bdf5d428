"""A patient's age band: from the record, or else from the picture."""

from ml.scope.age_bands import AgeBand

TYPICAL_AGES = {
    AgeBand.INFANT: 0.5,
    AgeBand.YOUNG_CHILD: 3,
    AgeBand.OLDER_CHILD: 12,
    AgeBand.ADULT: 50,
}


def age_of(recorded: float | None, apparent: AgeBand, stated: tuple[int, int] | None) -> float:
    """In years. The picture's band is often one off, so the hospital's range may move it by one."""
    if recorded is not None:
        return recorded
    near = sorted(
        (band for band in AgeBand if distance(band, apparent) <= 1),
        key=lambda band: band != apparent,
    )
    possible = (band for band in near if stated is None or overlap(band.ages, stated))
    return TYPICAL_AGES[next(possible, apparent)]


def distance(one: AgeBand, other: AgeBand) -> int:
    bands = list(AgeBand)
    return abs(bands.index(one) - bands.index(other))


def overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]
