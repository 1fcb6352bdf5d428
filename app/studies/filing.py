"""Giving an arriving file its place: which image it is, and in which study.

The same pixels are one image, unless they come as two patients'. Images with one Study Instance
UID are one study, again unless they are two patients'. Every function here needs the node's lock.
"""

from dataclasses import dataclass
from pathlib import PurePath

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session, joinedload

from app.core.blobs import Incoming
from app.core.database import now
from app.core.fields import displayable
from app.core.node import Node
from app.studies import cohorts, identity, orphan_files, search
from app.studies.identity import Stated
from app.studies.states import Use
from app.studies.tables import Image, Study, new_id
from ml import folders
from ml.imaging.film import DicomMetadata
from ml.patients import patient_key

MAX_IMAGES = 32
"""In one study. Some anonymisers give all files one UID, and the rest then start another study."""

_SAME_PIXELS = (
    select(Image)
    .where(Image.pixel_digest == bindparam("pixels"))
    .options(joinedload(Image.study))
    .order_by(Image.added_at)
)
_SAME_UID = select(Study).filter_by(study_instance_uid=bindparam("uid")).order_by(Study.added_at)


@dataclass(frozen=True)
class Arrival:
    """A file that has been decoded and written to disk, with what its sender said of it."""

    file: Incoming
    pixel_digest: str
    tags: DicomMetadata | None
    path: PurePath
    stated: Stated
    imported: bool

    @property
    def file_name(self) -> str:
        return displayable(self.path.name, 255) or "unnamed"


def file(session: Session, node: Node, arrival: Arrival) -> Image:
    """Call `refresh` afterwards, once any prediction or label has been added."""
    tags = arrival.tags or DicomMetadata()
    known = identity.combined(tags, arrival.stated, arrival.file_name, arrival.imported)
    alike = same_pixels(session, arrival.pixel_digest)
    examination = _examination(session, known, arrival)

    if image := _already_here(alike, known, arrival):
        if not arrival.imported:
            identity.check_agreement(image.study, arrival.stated, "This picture's stored study")
        _keep_better_file(session, node, image, arrival)
        if examination and examination is not image.study:
            _merge(session, image.study, examination)
    else:
        image = _add(session, node, arrival, examination)
        if alike:
            flag_twins(session, [*alike, image])

    note_tags(image, known, overrule="patient_id" in arrival.stated.identifiers())
    if arrival.stated.age_years is not None:
        image.study.stated_age = arrival.stated.age_years
    image.study.from_test_folder |= folders.is_held_out(arrival.path)
    return image


def refresh(session: Session, study: Study) -> None:
    """Bring all that follows from the study's images up to date: its result, search and splits."""
    leading = study.key_image.prediction
    if latest := max(
        (each.prediction.made_at for each in study.images if each.prediction), default=None
    ):
        study.read_at = latest
    if leading:
        study.result, study.priority = leading.result, leading.priority
    unseen = any(image.may_be_frontal and image.verdict is None for image in study.images)
    study.reopened = study.verdict is not None and unseen
    search.index(study)
    for image in study.images:
        cohorts.place(session, image)


def note_tags(image: Image, tags: DicomMetadata, overrule: bool = False) -> None:
    """Fill in what is not known yet. Nothing known is lost, unless the patient is `overrule`d."""
    study = image.study
    for name in ("series_instance_uid", "sop_instance_uid", "modality", "view", "machine"):
        setattr(image, name, getattr(image, name) or getattr(tags, name))
    for name in ("study_instance_uid", "accession_number", "taken_on"):
        setattr(study, name, getattr(study, name) or getattr(tags, name))
    study.accession_key = study.accession_number and patient_key(study.accession_number)
    if study.recorded_age is None:
        study.recorded_age = tags.age_years

    if overrule and identity.differ(study.patient_id, tags.patient_id):
        study.patient_id = study.issuer = study.patient_name = study.other_names = None
    if identity.may_be_one_patient(study, tags):
        study.patient_id = study.patient_id or tags.patient_id
        study.patient = study.patient_id and patient_key(study.patient_id)
        study.issuer = study.issuer or tags.issuer
        if names := list(dict.fromkeys([*study.patient_names, *tags.patient_names])):
            study.patient_name, study.other_names = names[0], "\n".join(names[1:]) or None


def same_pixels(session: Session, pixel_digest: str) -> list[Image]:
    return list(session.scalars(_SAME_PIXELS, {"pixels": pixel_digest}))


def twins(session: Session, study: Study) -> list[Study]:
    """The other studies that hold one of this one's pictures."""
    alike = (other for image in study.images for other in same_pixels(session, image.pixel_digest))
    return list(dict.fromkeys(other.study for other in alike if other.study is not study))


def flag_twins(session: Session, alike: list[Image]) -> None:
    """For images with the same pixels, after one has been added or deleted."""
    # Pixels that have trained must not validate, whichever of their studies is left.
    last_round = max(filter(None, (image.last_round for image in alike)), default=None)
    for image in alike:
        image.last_round, image.study.two_patients = last_round, bool(twins(session, image.study))
        refresh(session, image.study)


def _already_here(alike: list[Image], known: DicomMetadata, arrival: Arrival) -> Image | None:
    possible = [image for image in alike if identity.may_be_one_patient(image.study, known)]
    possible.sort(key=lambda image: image.study.patient is None)  # A matching id is surest.
    same_file = [image for image in alike if image.digest == arrival.file.digest]
    own_id = identity.own_patient_id(arrival.tags, arrival.file_name)
    if "patient_id" not in arrival.stated.identifiers():
        if arrival.tags and arrival.tags.patient_id:
            possible += same_file  # An import overruled its id when it first came.
    elif arrival.imported and own_id:  # It came under its own id, which a table now overrules.
        possible += [image for image in same_file if image.study.patient == patient_key(own_id)]
    return next(iter(possible), None)


def _examination(session: Session, known: DicomMetadata, arrival: Arrival) -> Study | None:
    """The study that the arrival's Study Instance UID puts it in, if that is here."""
    if not known.study_instance_uid:
        return None
    studies = session.scalars(_SAME_UID, {"uid": known.study_instance_uid}).all()
    fitting = [
        study
        for study in studies
        if identity.may_be_one_patient(study, known)
        and not identity.differ(study.accession_number, known.accession_number)
    ]
    if studies and not fitting and not arrival.tags and not arrival.imported:
        identity.check_agreement(studies[0], arrival.stated, "The study with that UID")
    return next((study for study in fitting if len(study.images) < MAX_IMAGES), None)


def _add(session: Session, node: Node, arrival: Arrival, study: Study | None) -> Image:
    image = Image(
        id=new_id(),
        digest=orphan_files.admit(session, node, arrival.file),
        pixel_digest=arrival.pixel_digest,
        file_name=arrival.file_name,
        added_at=now(),
        is_dicom=arrival.tags is not None,
        frontal_chest=True,
        use=Use.WAITING,
        predictions=[],
    )
    if study is None:
        study = Study(id=image.id, file_name=image.file_name, from_test_folder=False, labels=[])
        session.add(study)
    study.images.append(image)
    return image


def _keep_better_file(session: Session, node: Node, image: Image, arrival: Arrival) -> None:
    """A DICOM replaces a plain picture of it, and any copy replaces a file that has been lost."""
    if (arrival.tags and not image.is_dicom) or image.digest not in node.images:
        cohorts.restart_job_using(session, image)
        orphan_files.release(session, node, image.digest)
        image.digest = orphan_files.admit(session, node, arrival.file)
        image.is_dicom, image.file_name = arrival.tags is not None, arrival.file_name


def _merge(session: Session, one: Study, other: Study) -> None:
    """A lone picture has turned out to be part of another study. Two verdicts are never merged."""
    kept, gone = (one, other) if one.labels or not other.labels else (other, one)
    same_examination = not identity.differ(one.study_instance_uid, other.study_instance_uid)
    if gone.labels or not same_examination or not identity.may_be_one_patient(one, other):
        return
    remembered = DicomMetadata(
        patient_id=gone.patient_id,
        issuer=gone.issuer,
        patient_names=gone.patient_names,
        age_years=gone.recorded_age,
        taken_on=gone.taken_on,
        accession_number=gone.accession_number,
        study_instance_uid=gone.study_instance_uid,
    )
    for image in list(gone.images):
        image.study = kept
        note_tags(image, remembered)
    kept.stated_age = gone.stated_age if kept.stated_age is None else kept.stated_age
    kept.from_test_folder |= gone.from_test_folder
    kept.two_patients |= gone.two_patients
    session.delete(gone)
