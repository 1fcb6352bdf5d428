"""Taking a DICOM image from C-STORE or STOW-RS. Success means that it is on disk and queued."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from pydicom import Dataset, uid
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.connections import traffic
from app.connections.tables import Fate, Instance, InstanceState, Pull
from app.core import outages
from app.core.database import now
from app.core.lock import take_lock
from app.core.node import Node
from app.pacs import examinations, headers
from app.pacs.spool import Spool
from app.pacs.statuses import Status
from app.studies.film_slots import FilmSlots
from ml.imaging import decoding, dicom, film
from ml.imaging.dicom import metadata
from ml.imaging.dicom.values import text
from ml.imaging.film import DicomMetadata
from ml.refusals import RefusedImage, TooLarge
from ml.scope import tags
from ml.scope.tags import Rendition

log = logging.getLogger(__name__)

MOST_WAITING = 5000
PULL_LASTS = timedelta(minutes=10)
"""An archive may have to fetch a study from tape."""
KEPT_UNFILED = timedelta(days=30)
X_RAY_CLASSES = frozenset(
    {
        uid.ComputedRadiographyImageStorage,
        uid.DigitalXRayImageStorageForPresentation,
        uid.DigitalXRayImageStorageForProcessing,
        uid.SecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    }
)


@dataclass(frozen=True)
class Offer:
    file: Spool
    sender: str
    is_pulled: bool = False
    study_instance_uid: str | None = None
    """The study that the sender says it is of."""


@dataclass(frozen=True)
class Acknowledgement:
    fate: Fate
    reason: str = ""
    status: Status = Status.SUCCESS
    may_pass: bool = False
    """Whether it is worth sending again later."""
    sop_class_uid: str = ""
    sop_instance_uid: str = ""


def receive(node: Node, offer: Offer) -> Acknowledgement:
    """It closes the offer's file, and never raises: every failure is a status."""
    source = Dataset()
    try:
        file = offer.file.reader()
        with decoding.as_refusals():
            source = dicom.parse(file, stop_before_pixels=True)
            said = metadata.read(source)
            answer = _by_tags(offer, source, said)
        answer = answer or _queue(node, offer, source, said)
    except RefusedImage as refusal:
        is_large = isinstance(refusal, TooLarge)
        answer = _refused(
            str(refusal), Status.OUT_OF_RESOURCES if is_large else Status.CANNOT_UNDERSTAND
        )
    except Exception as error:
        if outage := outages.outage_of(error):
            log.warning("An image was refused: %s", outage)
            answer = _for_now(outage.detail)
        else:
            log.exception("An image could not be stored")
            answer = _refused(
                "The node failed. Its log has the details.", Status.PROCESSING_FAILURE
            )
    offer.file.close()
    if answer.fate != Fate.TAKEN:
        count(node, offer.sender, answer.fate, answer.reason)
    uids = text(source, "SOPClassUID"), text(source, "SOPInstanceUID")
    return replace(answer, sop_class_uid=uids[0], sop_instance_uid=uids[1])


def count(node: Node, sender: str, fate: Fate, reason: str) -> None:
    """A sender gets its answer even while the count cannot be kept."""
    with suppress(Exception), node.transaction() as session:
        traffic.count(session, sender, fate, reason)


def _refused(reason: str, status: Status) -> Acknowledgement:
    return Acknowledgement(Fate.REFUSED, reason, status)


def _for_now(reason: str) -> Acknowledgement:
    return Acknowledgement(Fate.REFUSED, reason, Status.OUT_OF_RESOURCES, may_pass=True)


def _by_tags(offer: Offer, source: Dataset, said: DicomMetadata) -> Acknowledgement | None:
    """None for an image to keep."""
    sop_class = uid.UID(text(source, "SOPClassUID"))
    if not sop_class:
        return _refused("It is not a DICOM object, or is cut short.", Status.CANNOT_UNDERSTAND)
    if said.rendition == Rendition.RESULT:
        return Acknowledgement(Fate.DROPPED, "It is a result of this or another program.")
    if sop_class not in X_RAY_CLASSES:
        kind = "of a private SOP class" if sop_class.name == sop_class else sop_class.name
        return Acknowledgement(Fate.DROPPED, f"It is {kind}.")
    if objection := tags.objection(said.modality, None, said.body_part):
        return Acknowledgement(Fate.DROPPED, objection.cause)
    if offer.file.size > film.MAX_FILE_BYTES:
        raise TooLarge(film.FILE_TOO_LARGE)
    if not (said.sop_instance_uid and said.series_instance_uid and said.study_instance_uid):
        return _refused(
            "It lacks its SOP, Series or Study Instance UID.", Status.DOES_NOT_MATCH_SOP_CLASS
        )
    if offer.study_instance_uid not in (None, said.study_instance_uid):
        return _refused(
            "It is of another study than the address names.", Status.DOES_NOT_MATCH_SOP_CLASS
        )
    film.check_dimensions(source.get("Columns") or 0, source.get("Rows") or 0)
    return None


def _queue(node: Node, offer: Offer, source: Dataset, said: DicomMetadata) -> Acknowledgement:
    with node.transaction() as session:
        asked = session.get(Pull, said.study_instance_uid)
        is_pulled = offer.is_pulled or bool(asked and now() - asked.asked_at < PULL_LASTS)
        if _is_here(node, known := examinations.instance_for(session, said, is_pulled)):
            known.header = known.header | {k: v for k, v in headers.of_source(source).items() if v}
            return Acknowledgement(Fate.RESENT)
        if waiting(session) >= MOST_WAITING:
            return _for_now("Too many images wait to be scored.")
    # Filing it in a study takes room for a second copy, and the queue must always be able to move.
    outages.require_room(node.home, 2 * offer.file.size)
    digest = offer.file.finish()
    with node.transaction(offer.sender) as session:
        take_lock(session)
        offer.file.admit()
        instance = examinations.instance_for(session, said, is_pulled)
        if not is_pulled:
            examinations.withdraw_misfiled(session, instance)
        is_film, described = said.rendition == Rendition.FILM, text(source, "StudyDescription")
        instance.may_be_frontal = is_film and not tags.is_other_view(said.view or "")
        instance.may_be_chest = tags.suggest_chest(
            said.modality, f"{said.body_part or ''} {described}"
        )
        instance.header, instance.digest = headers.of_source(source), digest
        instance.sender, instance.received_at = offer.sender, now()
        instance.state = InstanceState.PULLED if is_pulled else InstanceState.WAITING
        instance.attempts, instance.error = 0, None
        session.add(instance)
        traffic.count(session, offer.sender, Fate.TAKEN)
        audit.record(session, Topic.STUDY, "received image", detail={"file": digest})
    node.image_has_arrived.send()
    node.service(FilmSlots).note_use()  # More will follow, so idle work should wait.
    return Acknowledgement(Fate.TAKEN)


def _is_here(node: Node, instance: Instance) -> bool:
    """One that could not be read, or whose file has been damaged since, is taken again."""
    if instance.id is None or instance.state == InstanceState.FAILED:
        return False
    if instance.image and instance.state == InstanceState.SCORED:
        return not instance.image.file_damaged and node.images.is_whole(instance.image.digest)
    return instance.digest in node.inbox


def waiting(session: Session, state: InstanceState = InstanceState.WAITING) -> int:
    return session.scalars(select(func.count()).where(Instance.state == state)).one()


def unfiled_digests(session: Session) -> set[str]:
    return set(
        session.scalars(select(Instance.digest).where(Instance.state != InstanceState.SCORED))
    )


def discard_files(node: Node, digests: list[str]) -> None:
    """Those that no instance needs any more."""
    with node.transaction() as session:
        take_lock(session)
        for digest in set(digests) - unfiled_digests(session):
            node.inbox.path(digest).unlink(missing_ok=True)


def forget_unfiled(session: Session) -> None:
    """Images that could not be read, and those of a pull that was never finished."""
    given_up, long_ago = [InstanceState.FAILED, InstanceState.PULLED], now() - KEPT_UNFILED
    session.execute(
        delete(Instance).where(Instance.state.in_(given_up), Instance.received_at < long_ago)
    )
    session.execute(delete(Pull).where(Pull.asked_at < long_ago))


def unread(session: Session, limit: int) -> Sequence[Instance]:
    failed = select(Instance).filter_by(state=InstanceState.FAILED)
    return session.scalars(failed.order_by(Instance.id.desc()).limit(limit)).all()
