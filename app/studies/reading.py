"""Answering for one X-ray."""

import threading
from concurrent.futures import Future
from pathlib import Path, PurePath
from typing import BinaryIO

from app.database import now
from app.models import cores, registry, serving
from app.models.version import ModelVersion
from app.node import Node
from app.problems import Problem
from app.studies import archive, cohorts, worklist
from app.studies.archive import Arrival
from app.studies.schemas import Answer
from app.studies.states import Result
from app.studies.tables import Prediction
from ml import imaging
from ml.film import Film
from ml.labels import Label
from ml.refusals import NotFrontalChest, OutOfScope

_keeping = threading.Lock()
"""Threads queue here, since SQLite would have them sleep and try again."""


def predict(
    node: Node,
    file: BinaryIO,
    path: PurePath,
    requested_by: str,
    age_years: float | None = None,
    patient: str | None = None,
) -> Answer:
    """Score the image with the served version, and keep both.

    An image out of scope is kept too, so that it stays on the worklist; then this raises.
    """
    with node.transaction() as session:
        version = registry.require_served(session)
    with cores.holding_a_film():
        content = imaging.read_within_limit(file)
        film = imaging.decode(content)
        aside = cores.beside(node.images.set_aside, content)
        try:
            arrival = cores.beside(Arrival, content, film, path, patient)
            prediction = _score(node, version, film, age_years)
            prediction.requested_by = requested_by
            aside.result()
            study_id = _keep(node, arrival.result(), prediction)
        finally:
            aside.add_done_callback(_discard)
    if prediction.detail:
        raise Problem(
            422, OutOfScope.code, prediction.detail, reason=prediction.reason, id=study_id
        )
    return Answer(
        id=study_id,
        label=prediction.label,
        probability=prediction.probability,
        threshold=version.threshold,
        model_version=version.id,
    )


def _score(node: Node, version: ModelVersion, film: Film, age_years: float | None) -> Prediction:
    age = film.facts.age_years if age_years is None else age_years
    prediction = Prediction(age_years=age, threshold=version.threshold, model_version=version.id)
    try:
        probability = prediction.probability = serving.probability(node, version, film, age_years)
        prediction.label = Label.PNEUMONIA if probability >= version.threshold else Label.NORMAL
    except OutOfScope as refusal:
        prediction.reason, prediction.detail = refusal.reason, str(refusal)
    return prediction


def _discard(aside: Future[Path]) -> None:
    if aside.exception() is None:
        aside.result().unlink(missing_ok=True)


def _keep(node: Node, arrival: Arrival, prediction: Prediction) -> str:
    with _keeping, node.transaction() as session:
        study = archive.store(session, node, arrival)
        prediction.study_id, prediction.file_name = study.id, arrival.file_name
        prediction.made_at = study.read_at = now()
        session.add(prediction)
        study.result = Result(prediction.label or Result.NOT_SCORED)
        study.priority = worklist.priority(study.result, prediction.probability)
        study.frontal_chest &= prediction.reason != NotFrontalChest.reason
        cohorts.place(session, study)
        return study.id
