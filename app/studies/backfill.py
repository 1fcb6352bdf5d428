"""Reading the tags of files that were stored before the node kept UIDs, views and machines."""

import logging
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from app.core.lock import take_lock
from app.core.node import Node
from app.studies import filing, identity, search
from app.studies.tables import Image, Study
from ml.imaging import decoding
from ml.imaging.film import DicomMetadata
from ml.refusals import RefusedImage

log = logging.getLogger(__name__)

_IMAGES_AT_ONCE = 200
_UNREAD = (
    select(Image)
    .where(Image.is_dicom.is_(None))
    .options(selectinload(Image.study).selectinload(Study.images).selectinload(Image.predictions))
    .limit(_IMAGES_AT_ONCE)
)


def read_stored_tags(node: Node) -> None:
    """It commits as it goes, so a start that is interrupted carries on at the next."""
    with node.transaction() as session:
        if session.scalar(select(Image.id).filter_by(is_dicom=None).limit(1)) is None:
            return
    log.warning("Upgrading: reading the tags of the stored files. This happens once.")
    while _read_some(node):
        pass


def _read_some(node: Node) -> bool:
    with node.transaction() as session:
        take_lock(session)
        images = session.scalars(_UNREAD).all()
        for image in images:
            tags, study = _tags_of(node, image), image.study
            image.is_dicom = tags is not None
            if tags and identity.differ(study.patient_id, tags.patient_id):
                tags = replace(tags, patient_id=None, issuer=None, patient_names=())
            filing.note_tags(image, tags or DicomMetadata())
            search.index(study)
    return bool(images)


def _tags_of(node: Node, image: Image) -> DicomMetadata | None:
    try:
        return decoding.read_metadata(decoding.read_file(node.images.path(image.digest)))
    except RefusedImage:  # Sending the DICOM again replaces the file, and fills in its tags.
        log.warning("The file of study %s is missing or damaged.", image.study_id)
        return None
