"""Answering for one X-ray. A thread for each core scores films, and another keeps them."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import BinaryIO

from app.models import cores, registry, serving
from app.models.version import ModelVersion
from app.node import Node
from app.problems import Problem
from app.studies.archive import Arrival
from app.studies.keeping import Keeper, Reading, Scored
from app.studies.schemas import Answer
from ml import imaging
from ml.film import Film
from ml.hardware import SERVING_THREADS
from ml.labels import Label
from ml.refusals import OutOfScope, RefusedImage


@dataclass(frozen=True)
class Upload:
    file: BinaryIO
    path: PurePath
    requested_by: str
    age_years: float | None = None
    patient: str | None = None


_scoring = ThreadPoolExecutor(SERVING_THREADS)
"""Their own threads, so that a queue of films holds up no other route."""
_queued: set[Future[Answer]] = set()
_keeper = Keeper(has_backlog=lambda: len(_queued) > 1)


def predict(node: Node, upload: Upload) -> Future[Answer]:
    """Score the image with the served version, and keep both.

    An image out of scope is kept too, so that it stays on the worklist; then the future raises.
    """
    answer = Future[Answer]()
    _queued.add(answer)
    _scoring.submit(_read, node, upload, answer)
    return answer


def _read(node: Node, upload: Upload, answer: Future[Answer]) -> None:
    _queued.remove(answer)
    if not answer.set_running_or_notify_cancel():
        return
    try:
        arrival, reading = _score(node, upload)
    except RefusedImage as refusal:
        answer.set_exception(Problem.of(refusal))  # Its traceback would keep the file in memory.
        return
    except Exception as error:
        answer.set_exception(error)
        return

    def conclude(kept: Future[str]) -> None:
        try:
            answer.set_result(_answer(reading, study_id=kept.result()))
        except Exception as error:
            answer.set_exception(error)

    kept = Future[str]()
    kept.add_done_callback(conclude)
    _keeper.keep(Scored(node, arrival, reading, kept))


def _score(node: Node, upload: Upload) -> tuple[Arrival, Reading]:
    with node.transaction() as session:
        version = registry.require_served(session)
    with cores.holding_a_film():
        content = imaging.read_within_limit(upload.file)
        film = imaging.decode(content)
        arrival = cores.beside(_arrive, node, content, film, upload)
        try:
            reading = _reading(node, version, film, upload)
        except BaseException:
            arrival.result().close()
            raise
        return arrival.result(), reading


def _arrive(node: Node, content: bytes, film: Film, upload: Upload) -> Arrival:
    arrival = Arrival.of(node, content, film, upload.path, upload.patient)
    if cores.is_only_film():  # Then the wait for the disk passes while the film is scored.
        try:
            arrival.file.sync()
        except BaseException:
            arrival.close()
            raise
    return arrival


def _reading(node: Node, version: ModelVersion, film: Film, upload: Upload) -> Reading:
    age = film.facts.age_years if upload.age_years is None else upload.age_years
    asked = Reading(version.id, version.threshold, upload.requested_by, age)
    try:
        probability = serving.probability(node, version, film, upload.age_years)
    except OutOfScope as refusal:
        refusal.__traceback__ = None  # It forms a cycle, which would keep the film in memory.
        return replace(asked, reason=refusal.reason, detail=str(refusal))
    label = Label.PNEUMONIA if probability >= asked.threshold else Label.NORMAL
    return replace(asked, label=label, probability=probability)


def _answer(reading: Reading, study_id: str) -> Answer:
    if reading.detail:
        raise Problem(422, OutOfScope.code, reading.detail, reason=reading.reason, id=study_id)
    return Answer(
        id=study_id,
        label=reading.label,
        probability=reading.probability,
        threshold=reading.threshold,
        model_version=reading.model_version,
    )
