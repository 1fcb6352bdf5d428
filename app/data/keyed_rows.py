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

LocatedRow = tuple[str, Row]
"""Where a row stands, and the row."""


@dataclass
class KeyedRows:
    mentions: list[LocatedRow]
    used_by: dict[str, str | None] = field(default_factory=dict)
    """The rows that a file of the import has used, by where they stand, with its patient's id."""

    def of_file(self, tags: DicomMetadata) -> list[LocatedRow]:
        """Accession numbers can repeat, so a row is for one patient only."""
        keys = _keys(tags.study_instance_uid, tags.accession_number)
        found = next((self._by_key[key] for key in keys if key in self._by_key), [])
        own = [
            (where, row)
            for where, row in found
            if not differ(self._patient(where, row), tags.patient_id)
        ]
        if own or not found:
            return own
        where, row = found[0]
        fault = (
            f"It is for patient {self._patient(where, row)}, and this file's is {tags.patient_id}."
        )
        return [(where, replace(row, fault=fault, held_out=False))]

    def mark_used(self, rows: list[LocatedRow], tags: DicomMetadata) -> None:
        for where, row in rows:
            self.used_by.setdefault(where, row.patient or tags.patient_id)

    def unused(self) -> Iterator[list[LocatedRow]]:
        """Study by study."""
        by_study = defaultdict[object, list[LocatedRow]](list)
        for where, row in self.mentions:
            if where not in self.used_by:
                key = _keys(row.study_instance_uid, row.accession_number)[0]
                by_study[key, row.patient and patient_key(row.patient)].append((where, row))
        return iter(by_study.values())

    def _patient(self, where: str, row: Row) -> str | None:
        return row.patient or self.used_by.get(where)

    @cached_property
    def _by_key(self) -> dict[str, list[LocatedRow]]:
        by_key = defaultdict[str, list[LocatedRow]](list)
        for where, row in self.mentions:
            for key in _keys(row.study_instance_uid, row.accession_number):
                by_key[key].append((where, row))
        return dict(by_key)


def _keys(uid: str | None, accession_number: str | None) -> list[str]:
    return [patient_key(each) for each in (uid, accession_number) if each]
