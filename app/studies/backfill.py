"""Filling in, from their files, what an earlier release did not keep of its images."""

import logging
import re
import shutil
from pathlib import PurePath

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from app.core.lock import take_lock
from app.core.node import Node
from app.models.measuring import Measurement
from app.studies import cohorts, identity, measurements, records, search
from app.studies.identity import Stated
from app.studies.tables import Image, Study
from ml.imaging import decoding
from ml.imaging.film import DicomMetadata
from ml.patients import patient_from_file_name
from ml.refusals import RefusedImage

log = logging.getLogger(__name__)

_IMAGES_AT_ONCE = 200
_UNREAD = (
    select(Image)
    .where(Image.is_dicom.is_(None))
    .options(selectinload(Image.study).selectinload(Study.images).selectinload(Image.predictions))
    .limit(_IMAGES_AT_ONCE)
)


def read_stored_tags(node: Node) -> bool:
    """False if there were none to read. An interrupted start carries on at the next."""
    with node.transaction() as session:
        if session.scalar(select(Image.id).filter_by(is_dicom=None).limit(1)) is None:
            return False
    log.warning("Upgrading: reading the tags of the stored files. This happens once.")
    shutil.rmtree(node.image_cache, ignore_errors=True)  # The release drew some DICOMs wrongly.
    while _read_some(node):
        pass
    return True


def _read_some(node: Node) -> bool:
    with node.transaction() as session:
        take_lock(session)
        images = session.scalars(_UNREAD).all()
        for image in images:
            tags, study = _tags_of(node, image), image.study
            said = identity.of_file(tags, Stated(), PurePath(), overrule=True)
            if identity.differ(study.patient_id, said.patient_id):
                said = said.without_patient()
            guess = patient_from_file_name(study.file_name) == study.patient_id
            study.patient_guessed = (
                guess and not said.patient_id and identity.is_guess(PurePath(study.file_name))
            )
            image.is_dicom = tags is not None
            _note_discarded_dicom(image)
            records.note_image(image, said)
            records.note_study(study, said)
            search.index(study)
            if image.frontal_chest and image.known.is_ruled_out:
                image.frontal_chest = False  # By tags that the release did not read.
                cohorts.place(session, image)
    return bool(images)


def _note_discarded_dicom(image: Image) -> None:
    """The release kept a picture in place of its DICOM, whose tags survive only in a refusal."""
    for prediction in image.predictions:
        if tag := re.search(r"Its DICOM (view|modality) is (.+), not ", prediction.detail or ""):
            setattr(image, tag[1], tag[2])


def find_age_bands(node: Node) -> None:
    """For held-back images that have none. Those with no recorded age are decoded for it."""
    lacking = select(Image).where(cohorts.HELD_BACK, Image.age_band.is_(None))
    with node.transaction() as session:
        ageless = [each.digest for each in session.scalars(lacking) if each.known.age is None]
        if session.scalar(lacking.limit(1)) is None:
            return
    points = dict.fromkeys(ageless)
    if node.settings.scope_check:
        points = dict(zip(ageless, measurements.points(node, ageless), strict=True))
    with node.transaction() as session:
        take_lock(session)
        for image in session.scalars(lacking).all():
            use = image.use
            if image.digest in points:
                image.apparent_band = Measurement.at(node, points[image.digest], None).apparent_band
            cohorts.place(session, image)
            image.use = use  # It stays in the sums that it was in.
        cohorts.cover_split_into_bands(session)


def _tags_of(node: Node, image: Image) -> DicomMetadata | None:
    try:
        return decoding.read_metadata(decoding.read_file(node.images.path(image.digest)))
    except RefusedImage:  # Sending the DICOM again replaces the file, and fills in its tags.
        log.warning("The file of study %s is missing or damaged.", image.study_id)
        return None
