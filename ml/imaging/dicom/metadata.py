"""What the tags say of the exposure and the patient."""

from datetime import date

from pydicom import Dataset

from ml.imaging.film import DicomMetadata
from ml.patients import MAX_AGE, age_in_years, is_placeholder, with_plain_spaces

_MACHINE = ("Manufacturer", "ManufacturerModelName", "StationName", "DeviceSerialNumber")
_LONGEST_TEXT = 64
"""What the standard allows these tags, and each spelling of a name."""


def read(dataset: Dataset) -> DicomMetadata:
    age, machine = _age_years(dataset), (_identifier(dataset, keyword) for keyword in _MACHINE)
    return DicomMetadata(
        modality=_text(dataset, "Modality").upper() or None,
        view=_text(dataset, "ViewPosition").upper() or None,
        machine=" ".join(dict.fromkeys(filter(None, machine))) or None,
        patient_id=_identifier(dataset, "PatientID"),
        issuer=_identifier(dataset, "IssuerOfPatientID"),
        patient_names=_names(dataset),
        age_years=age if age is not None and 0 <= age <= MAX_AGE else None,
        taken_on=_date(dataset, "StudyDate"),
        accession_number=_identifier(dataset, "AccessionNumber"),
        study_instance_uid=_identifier(dataset, "StudyInstanceUID"),
        series_instance_uid=_identifier(dataset, "SeriesInstanceUID"),
        sop_instance_uid=_identifier(dataset, "SOPInstanceUID"),
    )


def _names(dataset: Dataset) -> tuple[str, ...]:
    """Each spelling with the family name first (PS3.5, section 6.2.1)."""
    names = []
    for spelling in str(dataset.get("PatientName") or "").split("=")[:3]:
        family, *others = map(str.strip, _cleaned(spelling).split("^"))
        names.append(", ".join(filter(None, [family, " ".join(filter(None, others))])))
    return tuple(name for name in names if name)


def _age_years(dataset: Dataset) -> float | None:
    """Patient's Age (0010,1010), where a bare number means years; else from the two dates."""
    if (stated := age_in_years(_text(dataset, "PatientAge"))) is not None:
        return stated
    born, taken = _date(dataset, "PatientBirthDate"), _date(dataset, "StudyDate")
    if born is None or taken is None:
        return None
    return taken.year - born.year - ((taken.month, taken.day) < (born.month, born.day))


def _date(dataset: Dataset, keyword: str) -> date | None:
    try:
        return date.fromisoformat(_text(dataset, keyword).replace(".", ""))
    except ValueError:
        return None


def _identifier(dataset: Dataset, keyword: str) -> str | None:
    text = _text(dataset, keyword)
    return None if is_placeholder(text) else text


def _text(dataset: Dataset, keyword: str) -> str:
    return _cleaned(str(dataset.get(keyword) or ""))


def _cleaned(text: str) -> str:
    return "".join(filter(str.isprintable, with_plain_spaces(text))).strip()[:_LONGEST_TEXT]
