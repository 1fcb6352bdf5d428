"""A table's rows that name a study, by accession number or UID, where others name a file.

Such a row labels the DICOMs of the import that carry its key, or else a study that is here already.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from app.data.label_table import Row
from app.studies.identity import differ
from ml.imaging.film import DicomMetadata
from ml.patients import patient_key

Mention = tuple[str, Row]
"""Where a row stands, and the row."""


@dataclass
class KeyedRows:
    mentions: list[Mention]
    matched: set[str] = field(default_factory=set)
    """The keys that a file of the import has carried."""

    def of_file(self, tags: DicomMetadata) -> list[Mention]:
        accession = tags.accession_number and patient_key(tags.accession_number)
        keys = [key for key in (tags.study_instance_uid, accession) if key in self._by_key]
        self.matched.update(filter(None, keys))
        return [_checked(each, tags) for key in filter(None, keys) for each in self._by_key[key]]

    def without_file(self) -> Iterator[list[Mention]]:
        """Study by study."""
        return (rows for key, rows in self._by_key.items() if key not in self.matched)

    @cached_property
    def _by_key(self) -> dict[str, list[Mention]]:
        by_key = defaultdict[str, list[Mention]](list)
        for where, row in self.mentions:
            key = row.study_instance_uid or patient_key(row.accession_number or "")
            by_key[key].append((where, row))
        return dict(by_key)


def _checked(mention: Mention, tags: DicomMetadata) -> Mention:
    """Accession numbers can repeat, so a row of another patient is likelier a wrong match."""
    where, row = mention
    if differ(row.patient, tags.patient_id):
        fault = f"Its patient is {row.patient}, but the file's is {tags.patient_id}."
        return where, replace(row, fault=fault)
    return mention
