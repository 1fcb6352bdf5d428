from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from ml.labels import Finding


class Result(StrEnum):
    """What the model last said of a study."""

    PNEUMONIA = "pneumonia"
    NOT_SCORED = "not_scored"
    NORMAL = "normal"
    HIDDEN = "hidden"
    """Scored in shadow mode, and shown once the study has its verdict."""
    UNREAD = "unread"
    """Imported for training, and never scored."""


class Verdict(StrEnum):
    """What a person says of a film."""

    NORMAL = "normal"
    PNEUMONIA = "pneumonia"
    OTHER_FINDING = "other_finding"
    """Abnormal, and not pneumonia. It trains as a negative."""
    OTHER = "other"
    """Unsure. It never trains."""

    @property
    def in_words(self) -> str:
        return "unsure" if self is Verdict.OTHER else self.replace("_", " ")

    @property
    def finding(self) -> Finding | None:
        return None if self is Verdict.OTHER else Finding(self)


class Use(StrEnum):
    """Where an image stands within its split."""

    WAITING = "waiting"
    IN_USE = "in_use"
    RESTING = "resting"
    """Set aside for now, so that another patient's leaving does not show in the sums."""


class Exclusion(StrEnum):
    """Why an image is in no split."""

    UNLABELLED = "unlabelled"
    OTHER = "other"
    NOT_FRONTAL_CHEST = "not_frontal_chest"
    NOT_FOR_READING = "not_for_reading"
    FILE_DAMAGED = "file_damaged"
    UNMATCHED = "unmatched"
    COPY = "copy"
    TEST_FOLDER = "test_folder"
    VALIDATION_ONLY = "validation_only"
    TWO_PATIENTS = "two_patients"
    DISPUTED = "disputed"
    TRAINED_UNNAMED = "trained_unnamed"


class ImportStatus(StrEnum):
    ADDED = "added"
    DUPLICATE = "duplicate"
    CORRECTED = "corrected"
    CONFLICT = "conflict"
    FLAGGED = "flagged"
    """Added, but the same pixels are here under another patient id, so neither is used."""
    HELD_OUT = "held_out"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class ImportTerms:
    """What an admin has chosen for a whole import."""

    validation_only: bool = False
    corrects_before: datetime | None = None
    """It replaces the labels and ids that were imported before this time, which is its start.
    So two files of the import itself still conflict."""


PLAIN_IMPORT = ImportTerms()
