"""Giving an arriving file its place: which image it is, and in which study.

The same pixels are one image, unless they come as two patients'. Images with one Study Instance
UID are one study, again unless they are two patients'. Every function here needs the node's lock.
"""

from dataclasses import dataclass, replace
from pathlib import PurePath

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.blobs import Incoming
from app.core.database import now
from app.core.fields import displayable
from app.core.node import Node
from app.studies import cohorts, identity, integrity, orphan_files, records
from app.studies.identity import Identity, Stated
from app.studies.states import Use
from app.studies.tables import Image, Study, new_id
from ml import folders
from ml.imaging.film import DicomMetadata
from ml.patients import patient_from_path, patient_key
from ml.scope.tags import Rendition

MAX_IMAGES = 32
"""In one study. Some anonymisers give all files one UID, and the rest then start another study."""

_SAME_UID = select(Study).filter_by(study_instance_uid=bindparam("uid")).order_by(Study.added_at)


@dataclass(frozen=True)
class Arrival:
    """A file that has been decoded and written to disk, with what its sender said of it."""

    file: Incoming
    pixel_digest: str
    overview_digest: str | None
    """The same as `pixel_digest` for a film that has not been decoded whole."""
    tags: DicomMetadata | None
    rendition: Rendition | None
    path: PurePath
    stated: Stated
    imported: bool

    @property
    def file_name(self) -> str:
        return displayable(self.path.name, 255) or "unnamed"

    @property
    def plain_path(self) -> PurePath:
        return self.path.parent / self.file_name

    @property
    def identity(self) -> Identity:
        said = identity.of_file(self.tags, self.stated, self.plain_path, self.imported)
        return replace(said, rendition=self.rendition)


def place_in_study(session: Session, node: Node, arrival: Arrival) -> Image:
    """Find or make the file's image and study. The caller then updates the study's summary."""
    said = arrival.identity
    alike = records.same_pixels(session, arrival.pixel_digest, arrival.file.digest)
    examination = _examination(session, said, arrival)
    if image := _already_here(alike, said, arrival):
        _receive_again(session, node, image, said, arrival)
        if examination and examination is not image.study:
            merge(session, image.study, examination)
    else:
        image = _new_image(session, node, arrival, alike)
        (examination or _new_study(session, image.id, image)).images.append(image)
        if alike:
            records.flag_twins(session, [*alike, image])

    records.note_image(image, said)
    records.note_study(image.study, said)
    if arrival.stated.age_years is not None:
        image.study.stated_age = arrival.stated.age_years
    image.study.from_test_folder |= arrival.stated.is_test or folders.is_held_out(arrival.path)
    return image


def _already_here(alike: list[Image], said: Identity, arrival: Arrival) -> Image | None:
    possible = [e for e in alike if identity.may_be_one_patient(identity.of_study(e.study), said)]
    patient = said.patient_id and patient_key(said.patient_id)
    possible.sort(key=lambda image: image.study.patient != patient)
    same_file = [image for image in alike if image.digest == arrival.file.digest]
    tagged = arrival.tags and arrival.tags.patient_id
    if "patient_id" not in arrival.stated.identifiers():
        if tagged:
            possible += same_file  # An import overruled its id when it first came.
    elif arrival.imported and (own := tagged or patient_from_path(arrival.plain_path)):
        # It came under its own id, which a table now overrules.
        possible += [image for image in same_file if image.study.patient == patient_key(own)]
    return next(iter(possible), None)


def _examination(session: Session, said: Identity, arrival: Arrival) -> Study | None:
    """The study that the arrival's Study Instance UID puts it in, if that is here."""
    if not said.study_instance_uid:
        return None
    studies = session.scalars(_SAME_UID, {"uid": said.study_instance_uid}).all()
    fitting = [study for study in studies if _may_hold(study, said)]
    if studies and not fitting and not arrival.tags and not arrival.imported:
        stored = identity.of_study(studies[0])
        identity.check_stored(stored, arrival.stated, "The study with that UID")
    return next((study for study in fitting if len(study.images) < MAX_IMAGES), None)


def _may_hold(study: Study, said: Identity) -> bool:
    stored = identity.of_study(study)
    if not (stored.patient_id and said.patient_id):  # Anonymised, so look for other signs.
        dates, ages = {stored.taken_on, said.taken_on}, {study.age_years, said.age_years}
        if len(dates - {None}) > 1 or len(ages - {None}) > 1:
            return False
    is_same_patient = identity.may_be_one_patient(stored, said)
    return is_same_patient and identity.may_be_one_examination(stored, said)


def _receive_again(
    session: Session, node: Node, image: Image, said: Identity, arrival: Arrival
) -> None:
    """A later DICOM may correct the examination, and an import's table the patient."""
    stored, is_dicom = identity.of_study(image.study), arrival.tags is not None
    if not arrival.imported and not is_dicom:
        identity.check_stored(stored, arrival.stated, "This picture's stored study")
    is_same_patient = identity.may_be_one_patient(stored, said)
    new_patient = not is_same_patient and "patient_id" in arrival.stated.identifiers()
    new_examination = is_dicom and not identity.may_be_one_examination(stored, said)
    if new_patient or new_examination:
        reassign(session, image, new_patient, new_examination)

    new_tags = any(
        getattr(said, name) not in (None, getattr(image, name)) for name in records.OF_THE_PIXELS
    )
    is_better = is_dicom and (not image.is_dicom or new_tags or new_examination)
    is_other_file = image.digest != arrival.file.digest
    if is_other_file and (is_better or not node.images.is_whole(image.digest)):
        cohorts.restart_job_using(session, image)
        orphan_files.release(session, node, image.digest)
        image.digest = orphan_files.admit(session, node, arrival.file)
        image.is_dicom, image.file_name = is_dicom, arrival.file_name
        image.overview_digest = arrival.overview_digest or image.overview_digest
    if image.digest == arrival.file.digest:
        arrival.file.admit()  # It replaces a stored copy that is missing or damaged.
    if image.file_damaged:
        integrity.mark(session, image.digest, is_damaged=False)


def reassign(session: Session, image: Image, patient: bool, examination: bool) -> None:
    """Forget whose image it is, or of which examination. Its study's other images stay behind."""
    former = image.study
    if len(former.images) > 1:
        cohorts.withdraw(session, image)
        image.verdict, image.study = None, _new_study(session, new_id(), image)
        records.note_study(image.study, identity.of_study(former))
        image.study.from_test_folder = former.from_test_folder
        records.flag_twins(session, records.same_pixels(session, image.pixel_digest))
        former.two_patients = bool(records.twins(session, former))
        records.update_summary(session, former)
    study = image.study
    if patient:
        study.patient = study.patient_id = study.issuer = None
        study.patient_name = study.other_names = None
    if examination:
        study.study_instance_uid = study.accession_number = None
    audit.record(session, Topic.STUDY, "reassigned image", former.id, {"image": image.id})


def merge(session: Session, one: Study, other: Study) -> None:
    """An image has turned out to be part of another study. Two verdicts are never merged."""
    kept, gone = (one, other) if one.labels or not other.labels else (other, one)
    if gone.labels or not _may_hold(kept, identity.of_study(gone)):
        return
    for image in list(gone.images):
        image.study = kept
    records.note_study(kept, identity.of_study(gone))
    kept.stated_age = gone.stated_age if kept.stated_age is None else kept.stated_age
    kept.from_test_folder |= gone.from_test_folder
    kept.two_patients |= gone.two_patients
    session.delete(gone)
    audit.record(session, Topic.STUDY, "merged study", gone.id, {"into": kept.id})


def _new_image(session: Session, node: Node, arrival: Arrival, alike: list[Image]) -> Image:
    """It takes what is known of its pixels from another patient's copy, if there is one."""
    inherited = {name: getattr(alike[0], name) for name in records.OF_THE_PIXELS} if alike else {}
    return Image(
        id=new_id(),
        digest=orphan_files.admit(session, node, arrival.file),
        pixel_digest=arrival.pixel_digest,
        overview_digest=arrival.overview_digest,
        unmatched=arrival.pixel_digest == arrival.overview_digest,
        is_copy=False,
        file_name=arrival.file_name,
        added_at=now(),
        is_dicom=arrival.tags is not None,
        frontal_chest=True,
        file_damaged=False,
        use=Use.WAITING,
        predictions=[],
        **inherited,
    )


def _new_study(session: Session, study_id: str, first: Image) -> Study:
    flags = dict.fromkeys(["from_test_folder", "two_patients", "patient_guessed"], False)
    study = Study(id=study_id, file_name=first.file_name, labels=[], **flags)
    session.add(study)
    return study
