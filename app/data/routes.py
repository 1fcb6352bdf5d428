from collections.abc import Iterator
from pathlib import PurePath
from typing import Annotated

from fastapi import File, Form, Response, UploadFile
from fastapi.responses import StreamingResponse

from app.audit import log as audit
from app.audit.tables import Topic
from app.data import importing, planning, sources
from app.data.label_table import Row
from app.data.outcomes import Outcome
from app.data.planning import Wanted
from app.federation.messages import Ages
from app.node_state import node_state
from app.problems import Problem
from app.studies import cohorts
from app.studies.cohorts import DataSummary
from app.studies.parameters import ImageFile, Patient, path_of
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.guards import admins
from app.web.routers import api_router
from ml import imaging
from ml.film import MAX_FILE_BYTES
from ml.folders import sent_path
from ml.labels import Label

_JSON_LINES = "application/jsonl"

managing = api_router(admins, MAX_FILE_BYTES, prefix="/api/data", tags=["Training data"])
unpacking = api_router(admins, sources.MAX_ZIP_BYTES, prefix="/api/data", tags=["Training data"])


@managing.get("")
def summarise_data(session: Db) -> DataSummary:
    """This hospital's labelled images and patients, by split."""
    return cohorts.summary(session)


@managing.put("/ages", status_code=204)
def state_ages(ages: Ages, session: Db) -> None:
    """Versions that meet the floor here from now on will accept these ages."""
    state = node_state(session)
    state.youngest, state.oldest = ages.youngest, ages.oldest
    audit.record(session, Topic.NODE, "stated ages", detail=ages.model_dump())


@managing.post("")
def import_image(
    file: ImageFile,
    node: ThisNode,
    caller: TheCaller,
    label: Annotated[Label | None, Form()] = None,
    patient: Patient = None,
) -> Outcome:
    """Add one labelled image. Without `label`, the file's name must hold its class folder, as in
    `NORMAL/IM-0115-0001.jpeg`. An image with no known patient trains, but never validates."""
    step = planning.decide(path_of(file), [("the request", Row(0, "", label, patient))])
    if isinstance(step, Outcome):
        return step
    return importing.import_image(
        node, step, lambda _: imaging.read_within_limit(file.file), caller
    )


@managing.post("/plan")
def plan_import(
    paths: Annotated[UploadFile, File(description="The images' paths, one a line, in UTF-8.")],
    tables: Annotated[list[UploadFile], File(default_factory=list)],
) -> list[Wanted | Outcome]:
    """For a folder on the client's side: which images to send, and with what label and patient."""
    names = paths.file.read().decode(errors="replace").split("\n", sources.MAX_FILES)
    if len(names) > sources.MAX_FILES:
        raise Problem(413, "too_large", sources.TOO_MANY_FILES)
    sent: dict[PurePath, UploadFile] = {path_of(table): table for table in tables}
    listed = dict.fromkeys([*sent, *(sent_path(name.rstrip("\r")) for name in names if name)])
    return list(
        planning.plan([*listed], lambda path: sent[path].file.read() if path in sent else b"")
    )


@unpacking.post("/zip", response_class=Response, responses={200: {"content": {_JSON_LINES: {}}}})
def import_zip(file: UploadFile, node: ThisNode, caller: TheCaller) -> Response:
    """Add a zip's images. The answer streams a line of JSON for each, with `path`, `status` and
    `detail`, and ends with `{"finished": true}`. The `X-Files` header says about how many."""
    source = sources.in_zip(file.file, path_of(file).name)

    def lines() -> Iterator[str]:
        for outcome in importing.import_all(node, source, caller):
            yield outcome.model_dump_json() + "\n"
        yield '{"finished": true}\n'

    return StreamingResponse(lines(), 200, {"X-Files": str(source.size)}, _JSON_LINES)
