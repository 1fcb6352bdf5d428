"""Why an image gets no score."""


class RefusedImage(Exception):
    """An image that gets no score. The message says why, in words for the person who sent it."""

    code: str
    reason: str | None = None


class Unreadable(RefusedImage):
    code = "unreadable"


class TooLarge(RefusedImage):
    code = "too_large"


class ConflictingIdentity(RefusedImage):
    """The sender names another patient or study than the file, or the node's record, does."""

    code = "conflicting_identity"


class OutOfScope(RefusedImage):
    """A picture that can be shown, but that the model cannot judge."""

    code = "out_of_scope"


class Unfit(OutOfScope):
    """Never scored, and never trained on."""


class NotForReading(Unfit):
    """A chest X-ray, perhaps, but not as a radiologist reads one."""

    reason = "not_for_reading"

    def __init__(self, cause: str) -> None:
        super().__init__(f"Not an image for reading. {cause}")


class NotFrontalChest(Unfit):
    reason = "not_frontal_chest"

    def __init__(self, cause: str) -> None:
        super().__init__(f"Not a frontal chest X-ray. {cause}")
        self.cause = cause


class PopulationNotValidated(OutOfScope):
    """Not scored yet, but fit for training."""

    reason = "population_not_validated"

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"Population not validated. {cause} To get results for such patients, "
            "label their films and have an admin validate the model on them."
        )
