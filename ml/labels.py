"""What a film shows, and what the model answers. Pneumonia is the positive class everywhere."""

from enum import StrEnum


class Label(StrEnum):
    """The model's answer."""

    NORMAL = "normal"
    PNEUMONIA = "pneumonia"

    @property
    def target(self) -> int:
        """The network output that stands for this class."""
        return int(self is Label.PNEUMONIA)


class Finding(StrEnum):
    """What a film truly shows."""

    NORMAL = "normal"
    PNEUMONIA = "pneumonia"
    OTHER_FINDING = "other_finding"
    """Abnormal, and not pneumonia. It trains as a negative."""

    @property
    def target(self) -> int:
        """The network output that is right for this film."""
        return int(self is Finding.PNEUMONIA)
