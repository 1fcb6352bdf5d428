"""Keeping a study's row true to its images and their files. Callers hold the node's lock."""

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, joinedload

from app.studies import cohorts, counted_days, identity, search
from app.studies.identity import Identity
from app.studies.tables import Image, Study
from ml.patients import patient_key

OF_THE_PIXELS = ("modality", "view", "body_part", "rendition", "machine", "age_years")
"""The tags that hold for a picture, whichever file it comes in."""

_IS_SAME = (Image.pixel_digest == bindparam("pixels")) | (Image.digest == bindparam("file"))
_SAME_OVERVIEW = select(Image.pixel_digest).where(
    (Image.overview_digest == bindparam("overview")) | (Image.digest == bindparam("file"))
)
_ANY_SAME = select(Image.id).where(_IS_SAME).limit(1)
_ALL_SAME = select(Image).where(_IS_SAME).options(joinedload(Image.study)).order_by(Image.added_at)


def update_summary(session: Session, study: Study) -> None:
    """After any change: the study's result, place on the worklist, search text and splits."""
    key_image = study.key_image
    study.result, study.priority = key_image.result, key_image.priority
    study.read_at = max((each.latest.made_at for each in study.images if each.latest), default=None)
    unseen = any(image.may_be_frontal and image.verdict is None for image in study.images)
    study.reopened = study.verdict is not None and unseen
    search.index(study)
    counted_days.forget(session, study)
    for image in study.images:
        cohorts.place(session, image)


def note_image(image: Image, said: Identity) -> None:
    """What a file says replaces what an earlier copy said. What it leaves out stays known."""
    for name in (*OF_THE_PIXELS, "series_instance_uid", "sop_instance_uid"):
        if (value := getattr(said, name)) is not None:
            setattr(image, name, value)


def note_study(study: Study, said: Identity) -> None:
    """Fill in what is not known yet. Only a guessed patient id is ever replaced."""
    for name in ("study_instance_uid", "accession_number", "taken_on"):
        setattr(study, name, getattr(study, name) or getattr(said, name))
    study.accession_key = study.accession_number and patient_key(study.accession_number)
    if not identity.may_be_one_patient(identity.of_study(study), said):
        return
    if said.patient_id and (not study.patient_id or study.patient_guessed):
        study.patient_id, study.patient = said.patient_id, patient_key(said.patient_id)
        study.patient_guessed = said.patient_guessed
    study.issuer = study.issuer or said.issuer
    if names := list(dict.fromkeys([*study.patient_names, *said.patient_names])):
        study.patient_name, study.other_names = names[0], "\n".join(names[1:]) or None


def note_purpose(study: Study, validation_only: bool) -> None:
    """Before an import labels it. A study that is here for training stays so."""
    study.validation_only = validation_only and (study.validation_only or not study.verdict)


def pixels_of_overview(session: Session, overview_digest: str, file_digest: str) -> str:
    """The pixels' digest if an earlier copy has given it. Until then the overview's stands in."""
    digests = {"overview": overview_digest, "file": file_digest}
    return session.scalar(_SAME_OVERVIEW, digests) or overview_digest


def same_pixels(session: Session, pixel_digest: str, file_digest: str = "") -> list[Image]:
    """The same file counts too, and is given this digest: a release may have drawn it otherwise."""
    # Most films are new. Finding that out without a flush lets a batch share one.
    pending = (each.pixel_digest for each in session.new if isinstance(each, Image))
    digests = {"pixels": pixel_digest, "file": file_digest}
    if not session.connection().scalar(_ANY_SAME, digests) and pixel_digest not in pending:
        return []
    alike = list(session.scalars(_ALL_SAME, digests))
    for image in alike:
        image.pixel_digest, image.unmatched = pixel_digest, pixel_digest == image.overview_digest
    return alike


def twins(session: Session, study: Study) -> list[Study]:
    """The studies of other patients that hold one of this one's pictures."""
    alike = (other for image in study.images for other in same_pixels(session, image.pixel_digest))
    return list(dict.fromkeys(other.study for other in alike if other.study is not study))


def flag_twins(session: Session, alike: list[Image]) -> None:
    """For images with the same pixels, after one has been added, moved or deleted."""
    # Pixels that have trained must not validate, whichever of their studies is left.
    last_round = max(filter(None, (image.last_round for image in alike)), default=None)
    for image in alike:
        image.is_copy &= sum(other.study is image.study for other in alike) > 1
        image.last_round, image.study.two_patients = last_round, bool(twins(session, image.study))
        update_summary(session, image.study)
