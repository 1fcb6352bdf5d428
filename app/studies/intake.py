"""The one way in for a file: from REST, the pages, the command line and imports."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import BinaryIO

from sqlalchemy.orm import Session

from app.accounts.roles import Caller, Role
from app.core.blobs import Incoming
from app.core.errors import InvalidInput, refused
from app.core.node import Node
from app.models import measuring, registry
from app.models.measuring import Measurement
from app.models.serving import Known, Rule
from app.models.version import ModelVersion
from app.studies import copies, corrections, filing, labelling, pictures, prediction, records
from app.studies.batch_writer import BatchWriter
from app.studies.filing import Arrival
from app.studies.film_slots import FilmSlots
from app.studies.identity import Identity, Stated
from app.studies.states import PLAIN_IMPORT, ImportStatus, ImportTerms, Verdict
from app.studies.tables import Image, Prediction, Study
from ml.imaging import decoding
from ml.imaging.film import Film
from ml.refusals import RefusedImage, Unfit
from ml.runtime.cores import SERVING_THREADS


@dataclass(frozen=True)
class Upload:
    file: BinaryIO
    path: PurePath
    by: Caller
    stated: Stated = field(default_factory=Stated)
    label: Verdict | None = None
    """An import brings one. Such a file is stored with it, and not scored."""
    terms: ImportTerms = PLAIN_IMPORT
    is_withdrawn: Callable[[Session], bool] = lambda _session: False
    """Asked under the node's lock, for a file whose patient may be erased while it is decoded."""


@dataclass(frozen=True)
class Receipt:
    study: Study
    prediction: Prediction | None = None
    """This file's, which is a refusal if the film is out of scope. None for an import."""
    imported: tuple[ImportStatus, str | None] | None = None
    outdated: list[str] = field(default_factory=list)
    is_new: bool = True
    """False if the image was here already."""
    as_sent: Identity | None = None
    """For a sender who may learn nothing of the stored study: what it said itself."""


def take_in(node: Node, upload: Upload) -> Receipt:
    """Decode the file, store it in its study, and score or label it. Returns once that is on disk.

    A file that cannot be used raises `InvalidInput`, and leaves nothing behind.
    """
    with node.transaction() as session:
        version = None if upload.label else registry.require_served(session)
    try:
        with ExitStack() as opened:
            slots = node.service(FilmSlots)
            with decoding.room_for(upload.file):
                arrival, measured = slots.score(lambda: _examine(node, upload, version, opened))
            arrival.file.sync()  # Out here, so that no core waits for the disk.
            receipt = node.service(_writer).commit(
                upload.by.actor,
                lambda session: _store(session, node, upload, arrival, version, measured),
            )
    except RefusedImage as refusal:
        problem = refused(refusal)
    else:
        for image_id in receipt.outdated:
            score_again(node, image_id, upload.by)
        return receipt
    raise problem  # Out here, since the refusal's traceback would keep the film in memory.


def _examine(
    node: Node, upload: Upload, version: ModelVersion | None, opened: ExitStack
) -> tuple[Arrival, Measurement]:
    """All that needs the film in memory."""
    content = decoding.read_within_limit(upload.file)
    # An import must tell at once whether its film is here already, in whichever format.
    quickly = version is not None and decoding.is_quick_enough(version.input_size)
    if node.service(FilmSlots).has_spare_core():
        beside = node.service(_spare_cores)
        writing = beside.submit(_write, node, content, opened, sync=True)
        try:
            film = decoding.decode(content, quickly)
            log_odds = beside.submit(measuring.log_odds_of, node, version, film)
            pixel_digest, measured = _digest_of(film), measuring.scope_of(node, film)
        finally:
            file = writing.result()
        measured = replace(measured, log_odds=log_odds.result())
    else:
        film = decoding.decode(content, quickly)
        pixel_digest, measured = _digest_of(film), measuring.measure(node, version, film)
        file = _write(node, content, opened, sync=False)
    said = film.metadata, film.rendition, upload.path, upload.stated, upload.label is not None
    return Arrival(
        file, pixel_digest, film.overview.digest if film.overview else None, *said
    ), measured


def _write(node: Node, content: bytes, opened: ExitStack, sync: bool) -> Incoming:
    file = Incoming(node.images, content)
    opened.callback(file.close)
    if sync:
        file.sync()
    return file


def _digest_of(film: Film) -> str:
    return film.overview.digest if film.overview and not film.is_whole else film.pixel_digest()


def _store(
    session: Session,
    node: Node,
    upload: Upload,
    arrival: Arrival,
    version: ModelVersion | None,
    measured: Measurement,
) -> Receipt:
    if upload.is_withdrawn(session):
        raise InvalidInput("withdrawn", "The image was deleted while it was being read.")
    outdated = []
    if arrival.pixel_digest == arrival.overview_digest:
        known_pixels = records.pixels_of_overview(
            session, arrival.pixel_digest, arrival.file.digest
        )
        arrival = replace(arrival, pixel_digest=known_pixels)
    elif arrival.overview_digest:
        outdated = copies.settle(session, arrival.overview_digest, arrival.pixel_digest)
    if upload.label and not records.same_pixels(session, arrival.pixel_digest, arrival.file.digest):
        known = replace(Known.from_tags(arrival.tags), rendition=arrival.rendition)
        if objection := replace(known, view=known.view or arrival.stated.view).objection(measured):
            raise objection  # It could never train, so an import does not keep it.
    corrected = corrections.correct_patient(session, node, arrival, upload.terms)
    image = filing.place_in_study(session, node, arrival)
    is_new = image.latest is None and image.verdict is None
    objection, study, answer, imported = _note_measurement(image, measured), image.study, None, None
    if version:
        rule, name, age = Rule(session, node, version), arrival.file_name, arrival.stated.age_years
        answer = prediction.record(session, rule, image, measured, upload.by, name, age)
    elif objection:
        raise objection
    else:
        records.note_purpose(study, upload.terms.validation_only)
    records.update_summary(session, study)
    if upload.label:
        said = upload.label, upload.by, upload.terms
        status, detail = imported = labelling.import_label(session, study, [image], *said)
        if corrected and status in (ImportStatus.DUPLICATE, ImportStatus.CORRECTED):
            changes = [corrected, detail] if status == ImportStatus.CORRECTED else [corrected]
            imported = ImportStatus.CORRECTED, " ".join(filter(None, changes))
    as_sent = arrival.identity if upload.by.role == Role.PREDICT else None
    outdated = sorted({*outdated, *prediction.outdated(study, version)})
    return Receipt(study, answer, imported, outdated, is_new, as_sent)


def _note_measurement(image: Image, measured: Measurement) -> Unfit | None:
    objection = image.known.objection(measured)
    image.frontal_chest, image.apparent_band = objection is None, measured.apparent_band
    return objection


def score_again(node: Node, image_id: str, by: Caller) -> None:
    """Give a stored image a new prediction, by the served version and what is known now."""
    with node.transaction() as session:
        version, stored = registry.served(session), session.get(Image, image_id)
    if version is None or stored is None or not node.images.is_whole(stored.digest):
        return
    with pictures.file_of(node, stored) as content:
        quickly = decoding.is_quick_enough(version.input_size)
        measured = node.service(FilmSlots).score(
            lambda: measuring.measure(node, version, decoding.decode(content, quickly))
        )

    def store(session: Session) -> None:
        if image := session.get(Image, image_id):
            _note_measurement(image, measured)
            rule = Rule(session, node, version)
            prediction.record(session, rule, image, measured, by, image.file_name)
            records.update_summary(session, image.study)

    node.service(_writer).commit(by.actor, store)


def _writer(node: Node) -> BatchWriter:
    return BatchWriter(node, expects_more=node.service(FilmSlots).has_queue)


def _spare_cores(_node: Node) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(SERVING_THREADS)
