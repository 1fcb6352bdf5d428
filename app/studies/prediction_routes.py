import asyncio
from typing import Annotated

from fastapi import File, Form, UploadFile

from app.problems import Problem
from app.studies import reading
from app.studies.parameters import ImageFile, Patient, path_of
from app.studies.reading import Upload
from app.studies.schemas import Answer, BatchItem
from app.web.admission import OVERLOADED, Admission
from app.web.dependencies import TheCaller, ThisNode
from app.web.errors import ProblemDocument, documented
from app.web.guards import readers
from app.web.routers import api_router
from ml.film import MAX_AGE, MAX_FILE_BYTES
from ml.hardware import SERVING_THREADS

MAX_BATCH_FILES = 100
MAX_BATCH_BYTES = 1_000_000_000

_queue = Admission(most=48 * SERVING_THREADS)

single = api_router(readers, MAX_FILE_BYTES, _queue, tags=["Predictions"])
batched = api_router(readers, MAX_BATCH_BYTES, _queue, tags=["Predictions"])


@single.post(
    "/predict",
    responses=documented(
        too_large=(413, "The upload is larger than 100 MB."),
        unreadable=(422, "The file is empty."),
        out_of_scope=(422, "Not a frontal chest X-ray. The image is blank."),
        no_model=(503, "No model has passed validation on this node yet."),
        overloaded=(503, OVERLOADED),
    ),
)
async def predict(
    file: ImageFile,
    caller: TheCaller,
    node: ThisNode,
    age_years: Annotated[float | None, Form(ge=0, le=MAX_AGE, examples=[3])] = None,
    patient: Patient = None,
) -> Answer:
    """Score one frontal chest X-ray, and keep it as a study."""
    upload = Upload(file.file, path_of(file), caller.name, age_years, patient)
    return await asyncio.wrap_future(reading.predict(node, upload))


@batched.post("/predict/batch", response_model_exclude_none=True)
async def predict_batch(
    files: Annotated[list[UploadFile], File(max_length=MAX_BATCH_FILES)],
    caller: TheCaller,
    node: ThisNode,
) -> list[BatchItem]:
    """A result or a problem for each file, in the order sent."""
    items = [BatchItem(file=upload.filename or "") for upload in files]
    for item, upload in zip(items, files, strict=True):
        try:
            answer = reading.predict(node, Upload(upload.file, path_of(upload), caller.name))
            item.result = await asyncio.wrap_future(answer)
        except Problem as refusal:
            item.problem = ProblemDocument.of(refusal)
    return items
