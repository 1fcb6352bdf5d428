import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import File, Form, UploadFile

from app.core.errors import InvalidInput, Problem
from app.core.node import Node
from app.studies import intake
from app.studies.answer import Answer
from app.studies.batch_writer import BATCH_SIZE
from app.studies.identity import Stated
from app.studies.intake import Receipt, Upload
from app.web.dependencies import TheCaller, ThisNode
from app.web.errors import ProblemDocument, documented
from app.web.guards import readers, senders
from app.web.load_shedding import OVERLOADED, LoadShedder
from app.web.routers import api_router
from app.web.studies.parameters import (
    AccessionNumber,
    AgeYears,
    ImageFile,
    Patient,
    StudyUid,
    path_of,
)
from app.web.studies.schemas import BatchItem, UploadOutcome
from ml import folders
from ml.imaging.film import MAX_FILE_BYTES
from ml.runtime.cores import SERVING_THREADS

MAX_BATCH_FILES = 100
MAX_BATCH_BYTES = 1_000_000_000


def film_queue(_node: Node) -> LoadShedder:
    return LoadShedder(most=48 * SERVING_THREADS)


def _intake_threads(_node: Node) -> ThreadPoolExecutor:
    """A separate pool, so that queued films block no other route. Most wait for a commit."""
    return ThreadPoolExecutor(BATCH_SIZE + 2 * SERVING_THREADS)


single = api_router(senders, MAX_FILE_BYTES, film_queue, tags=["Predictions"])
batched = api_router(senders, MAX_BATCH_BYTES, film_queue, tags=["Predictions"])
dropped = api_router(readers, MAX_FILE_BYTES, film_queue, include_in_schema=False)


@single.post(
    "/predict",
    responses=documented(
        too_large=(413, "The upload is larger than 100 MB."),
        unreadable=(422, "The file is empty."),
        out_of_scope=(422, "Not a frontal chest X-ray. The image is blank."),
        conflicting_identity=(422, "The file has the patient “A3”, which conflicts with …"),
        no_model=(503, "No model has passed validation on this node yet."),
        overloaded=(503, OVERLOADED),
    ),
)
async def predict(
    file: ImageFile,
    caller: TheCaller,
    node: ThisNode,
    age_years: AgeYears = None,
    patient: Patient = None,
    accession_number: AccessionNumber = None,
    study_instance_uid: StudyUid = None,
) -> Answer:
    """Score one frontal chest X-ray, and keep it in its study."""
    stated = Stated(patient, accession_number, study_instance_uid, age_years)
    return Answer.of(await _take_in(node, Upload(file.file, path_of(file), caller, stated)))


@batched.post("/predict/batch")
async def predict_batch(
    files: Annotated[list[UploadFile], File(max_length=MAX_BATCH_FILES)],
    caller: TheCaller,
    node: ThisNode,
) -> list[BatchItem]:
    """A result or a problem for each file, in the order sent."""
    items = [BatchItem(file=file.filename or "") for file in files]
    for item, file in zip(items, files, strict=True):
        try:
            item.result = Answer.of(await _take_in(node, Upload(file.file, path_of(file), caller)))
        except Problem as refusal:
            item.problem = ProblemDocument.of(refusal)
    return items


@dropped.post("/api/uploads")
async def take_dropped_file(
    file: ImageFile,
    caller: TheCaller,
    node: ThisNode,
    among_others: Annotated[bool, Form()] = False,
) -> UploadOutcome:
    """For the reading room, which needs to know what became of the file and how urgent that is."""
    if among_others and folders.is_litter(path_of(file)):
        return UploadOutcome(outcome="ignored")
    try:
        return UploadOutcome.of(await _take_in(node, Upload(file.file, path_of(file), caller)))
    except InvalidInput as refusal:
        return UploadOutcome(outcome="failed", detail=refusal.detail)


async def _take_in(node: Node, upload: Upload) -> Receipt:
    return await asyncio.wrap_future(
        node.service(_intake_threads).submit(intake.take_in, node, upload)
    )
