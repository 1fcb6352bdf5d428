"""The ages that one threshold serves."""

from enum import StrEnum


class AgeBand(StrEnum):
    INFANT = "infant"
    YOUNG_CHILD = "young_child"
    OLDER_CHILD = "older_child"
    ADULT = "adult"

    @property
    def ages(self) -> tuple[int, int]:
        """The youngest and the oldest, in completed years."""
        return {
            AgeBand.INFANT: (0, 0),
            AgeBand.YOUNG_CHILD: (1, 5),
            AgeBand.OLDER_CHILD: (6, 17),
            AgeBand.ADULT: (18, 130),
        }[self]

    @classmethod
    def of(cls, years: float) -> "AgeBand":
        """The band of a patient of this age.

        >>> AgeBand.of(5.9).value, AgeBand.of(6).value
        ('young_child', 'older_child')
        """
        return next((band for band in cls if years < band.ages[1] + 1), cls.ADULT)
