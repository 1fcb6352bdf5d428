"""Whose film it is and of which examination, from the file and from what its sender said."""

from dataclasses import dataclass, replace
from typing import Protocol

from app.studies.search import searchable
from ml.imaging.film import DicomMetadata
from ml.patients import is_placeholder, patient_from_file_name, patient_key
from ml.refusals import ConflictingIdentity

_IDENTIFIERS = {
    "patient_id": "patient",
    "accession_number": "accession number",
    "study_instance_uid": "Study Instance UID",
}


@dataclass(frozen=True)
class Stated:
    """What a request or a table says of a file."""

    patient_id: str | None = None
    accession_number: str | None = None
    study_instance_uid: str | None = None
    age_years: float | None = None

    def identifiers(self) -> dict[str, str]:
        """Those that are given. A placeholder such as `unknown` says nothing."""
        given = {name: getattr(self, name) for name in _IDENTIFIERS}
        return {name: text for name, text in given.items() if text and not is_placeholder(text)}


class Identified(Protocol):
    """A stored study, or a file's tags."""

    @property
    def patient_id(self) -> str | None: ...
    @property
    def issuer(self) -> str | None: ...
    @property
    def patient_names(self) -> tuple[str, ...]: ...
    @property
    def accession_number(self) -> str | None: ...


def own_patient_id(tags: DicomMetadata | None, file_name: str) -> str | None:
    return (tags and tags.patient_id) or patient_from_file_name(file_name)


def combined(tags: DicomMetadata, stated: Stated, file_name: str, overrule: bool) -> DicomMetadata:
    """The tags, with their gaps filled from what was stated.

    An import may `overrule` the file's patient. The name then goes too, as it is someone else's.
    """
    given = stated.identifiers()
    if not overrule:
        check_agreement(tags, stated, "The file")
    elif differ(tags.patient_id, given.get("patient_id")):
        tags = replace(tags, patient_id=None, issuer=None, patient_names=())
    return replace(
        tags,
        patient_id=tags.patient_id or given.get("patient_id") or patient_from_file_name(file_name),
        accession_number=tags.accession_number or given.get("accession_number"),
        study_instance_uid=tags.study_instance_uid or given.get("study_instance_uid"),
    )


def check_agreement(record: Identified, stated: Stated, whose: str) -> None:
    for name, given in stated.identifiers().items():
        if differ(known := getattr(record, name), given):
            raise ConflictingIdentity(
                f"{whose} has the {_IDENTIFIERS[name]} “{known}”, which conflicts with the "
                f"“{given}” that was sent with it. Nothing was stored."
            )


def differ(one: str | None, other: str | None) -> bool:
    """Only if both are known, and are not two spellings of one identifier."""
    return bool(one and other and patient_key(one) != patient_key(other))


def may_be_one_patient(one: Identified, other: Identified) -> bool:
    """By their ids and issuers or, where an id is missing, by their names."""
    if one.patient_id and other.patient_id:
        return not differ(one.patient_id, other.patient_id) and not differ(one.issuer, other.issuer)
    first, second = _name_keys(one), _name_keys(other)
    return not first or not second or bool(first & second)


def _name_keys(record: Identified) -> set[str]:
    names = (name for name in record.patient_names if not is_placeholder(name))
    return {"".join(filter(str.isalnum, searchable(name))) for name in names}
