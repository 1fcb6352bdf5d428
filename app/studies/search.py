"""Finding studies by typed words, however the names and numbers in them are spelt."""

import unicodedata

from sqlalchemy import ColumnElement, and_, true

from app.studies.tables import Study
from ml.patients import patient_key

# Letters whose accent Unicode does not split off, and the many signs that are typed as apostrophes.
_PLAIN = str.maketrans("øłđħŧı", "oldhti", "'`´‘’‛ʹʻʼ′")  # noqa: RUF001


def searchable(text: str) -> str:
    """Without letter case, accents or apostrophes, and with every kind of space a plain one.

    >>> searchable("Søren O’Hára")
    'soren ohara'
    """  # noqa: RUF002
    letters = unicodedata.normalize("NFKD", text.translate(_PLAIN)).casefold().translate(_PLAIN)
    plain = "".join(letter for letter in letters if unicodedata.category(letter) != "Mn")
    return unicodedata.normalize("NFC", plain)


def index(study: Study) -> None:
    files = [image.file_name for image in study.images]
    files += [each.file_name for image in study.images for each in image.predictions]
    # Ideographic names are typed with nothing between the family name and the given one.
    joined = [name.replace(",", "").replace(" ", "") for name in study.patient_names]
    numbers = [study.patient_id, study.accession_number, study.study_instance_uid]
    texts = [*numbers, *study.patient_names, *(name for name in joined if not name.isascii())]
    lines = dict.fromkeys(filter(None, [*texts, study.file_name, *files]))
    study.search_text = searchable("\n".join(lines))


def matching(query: str) -> ColumnElement[bool]:
    """Every word is part of the study's text, or is a spelling of its patient's id or accession."""
    return and_(true(), *map(_has_word, query.replace("^", " ").split()))


def _has_word(word: str) -> ColumnElement[bool]:
    in_text = Study.search_text.contains(searchable(word) or word, autoescape=True)
    return (
        in_text | (Study.patient == patient_key(word)) | (Study.accession_key == patient_key(word))
    )
