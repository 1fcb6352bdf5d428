"""Whose film it is and of which examination, from the file and from what its sender said."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from app.studies.search import searchable
from app.studies.tables import Study
from ml.imaging.film import DicomMetadata
from ml.patients import is_placeholder, patient_from_file_name, patient_from_path, patient_key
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
    view: str | None = None
    is_test: bool = False

    def identifiers(self) -> dict[str, str]:
        """Those that are given. A placeholder such as `unknown` says nothing."""
        given = {name: getattr(self, name) for name in _IDENTIFIERS}
        return {name: text for name, text in given.items() if text and not is_placeholder(text)}


@dataclass(frozen=True)
class Identity(DicomMetadata):
    """A file's tags, with their gaps filled from what its sender said and from its name."""

    patient_guessed: bool = False
    """Whether the id rests on a name like `IM-0003-0001`, which exports give to anyone's films."""

    def without_patient(self) -> "Identity":
        return replace(self, patient_id=None, issuer=None, patient_names=())


def of_file(tags: DicomMetadata | None, stated: Stated, path: PurePath, overrule: bool) -> Identity:
    """An import may `overrule` the file's patient. The name then goes too, as someone else's."""
    own, given = Identity(**vars(tags or DicomMetadata())), stated.identifiers()
    if not overrule:
        _check_file(own, stated)
    elif differ(own.patient_id, given.get("patient_id")):
        own = own.without_patient()
    patient_id = own.patient_id or given.get("patient_id")
    return replace(
        own,
        patient_id=patient_id or patient_from_path(path),
        patient_guessed=not patient_id and is_guess(path),
        accession_number=own.accession_number or given.get("accession_number"),
        study_instance_uid=own.study_instance_uid or given.get("study_instance_uid"),
        view=own.view or stated.view,
    )


def of_study(study: Study) -> Identity:
    kept = "patient_id patient_guessed issuer patient_names taken_on accession_number"
    return Identity(
        **{name: getattr(study, name) for name in [*kept.split(), "study_instance_uid"]}
    )


def is_guess(path: PurePath) -> bool:
    is_stated = path.name.casefold().startswith("patient-") and patient_from_file_name(path.name)
    return not is_stated and bool(patient_from_path(path))


def _check_file(own: Identity, stated: Stated) -> None:
    for what, known, given in _disagreements(own, stated):
        raise ConflictingIdentity(
            f"The file has the {what} “{known}”, which conflicts with the "
            f"“{given}” that was sent with it. Nothing was stored."
        )


def check_stored(record: Identity, stated: Stated, whose: str) -> None:
    """The message does not quote the stored value, which the sender may have no right to read."""
    for what, _known, given in _disagreements(record, stated):
        raise ConflictingIdentity(
            f"{whose} has another {what}, which conflicts with the "
            f"“{given}” that was sent with it. Nothing was stored."
        )


def _disagreements(record: Identity, stated: Stated) -> Iterator[tuple[str, str, str]]:
    if record.patient_guessed:
        record = record.without_patient()
    for name, given in stated.identifiers().items():
        if differ(known := getattr(record, name), given):
            yield _IDENTIFIERS[name], known, given


def differ(one: str | None, other: str | None) -> bool:
    """Only if both are known, and are not two spellings of one identifier."""
    return bool(one and other and patient_key(one) != patient_key(other))


def may_be_one_patient(one: Identity, other: Identity) -> bool:
    """By their ids and issuers or, where an id is missing or only guessed, by their names."""
    if one.patient_id and other.patient_id and one.patient_guessed == other.patient_guessed:
        if differ(one.patient_id, other.patient_id) or differ(one.issuer, other.issuer):
            return False
        if not one.patient_guessed:
            return True
    first, second = _name_keys(one), _name_keys(other)
    return not first or not second or bool(first & second)


def may_be_one_examination(one: Identity, other: Identity) -> bool:
    return not (
        differ(one.study_instance_uid, other.study_instance_uid)
        or differ(one.accession_number, other.accession_number)
    )


def _name_keys(record: Identity) -> set[str]:
    names = (name for name in record.patient_names if not is_placeholder(name))
    return {"".join(filter(str.isalnum, searchable(name))) for name in names}
