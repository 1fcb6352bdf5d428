"""STOW-RS (PS3.18 section 10.5). The images join the same inbox as those of C-STORE."""

from contextlib import closing

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydicom import Dataset
from python_multipart.multipart import parse_options_header

from app.connections.tables import Fate
from app.core.fields import Uid
from app.core.node import Node
from app.pacs import dicomweb, headers, inbox
from app.pacs.inbox import Acknowledgement
from app.pacs.listener import MOST_ASSOCIATIONS
from app.pacs.spool import Spool
from app.pacs.statuses import Status
from app.web.connections.multipart import Parts
from app.web.dependencies import TheCaller, ThisNode
from app.web.errors import HttpProblem, Responses
from app.web.guards import senders
from app.web.load_shedding import LoadShedder
from app.web.routers import api_router

MAX_REQUEST_BYTES = 1_000_000_000
_DICOM, _LONGEST_BOUNDARY = b"application/dicom", 200
_ANSWERS: Responses = {
    status: {"description": meaning, "content": {dicomweb.JSON: {}}}
    for status, meaning in {
        200: "Every instance is stored.",
        202: "Some were refused, or dropped as no chest X-ray.",
        409: "Every instance was refused.",
    }.items()
}


def _transfers(_node: Node) -> LoadShedder:
    return LoadShedder(most=MOST_ASSOCIATIONS)


storing = api_router(senders, MAX_REQUEST_BYTES, _transfers, prefix="/dicomweb", tags=["DICOMweb"])


@storing.post("/studies", response_class=Response, responses=_ANSWERS)
async def store_instances(request: Request, node: ThisNode, caller: TheCaller) -> Response:
    """Send `multipart/related; type="application/dicom"`. The images are scored afterwards."""
    return await _store(request, node, caller.actor, None)


@storing.post("/studies/{study}", response_class=Response, responses=_ANSWERS)
async def store_study(study: Uid, request: Request, node: ThisNode, caller: TheCaller) -> Response:
    """The same, refusing any instance of another study."""
    return await _store(request, node, caller.actor, study)


async def _store(request: Request, node: Node, sender: str, study: str | None) -> Response:
    answers: list[Acknowledgement] = []

    def take(part: Spool) -> None:
        answers.append(inbox.receive(node, inbox.Offer(part, sender, study_instance_uid=study)))

    with closing(Parts(_boundary(request), node.inbox, take)) as parts:
        async for chunk in request.stream():
            await run_in_threadpool(parts.feed, chunk)
    if answers and not parts.has_ended:
        answers.append(Acknowledgement(Fate.REFUSED, status=Status.CANNOT_UNDERSTAND))
    if not answers:
        raise HttpProblem(
            400, "invalid_request", "The body holds no whole part. Nothing was stored."
        )
    return JSONResponse(_report(answers).to_json_dict(), _status(answers), media_type=dicomweb.JSON)


def _boundary(request: Request) -> bytes:
    kind, options = parse_options_header(request.headers.get("Content-Type"))
    if kind.lower() != b"multipart/related" or options.get(b"type", _DICOM).lower() != _DICOM:
        detail = 'Send multipart/related with type="application/dicom".'
        raise HttpProblem(415, "invalid_request", detail)
    if not 0 < len(options.get(b"boundary", b"")) <= _LONGEST_BOUNDARY:
        raise HttpProblem(400, "invalid_request", "The Content-Type names no usable boundary.")
    return options[b"boundary"]


def _status(answers: list[Acknowledgement]) -> int:
    if all(answer.fate in (Fate.TAKEN, Fate.RESENT) for answer in answers):
        return 200
    if any(answer.fate != Fate.REFUSED for answer in answers):
        return 202
    return 503 if all(answer.may_pass for answer in answers) else 409


def _report(answers: list[Acknowledgement]) -> Dataset:
    """PS3.18 table I.1-1."""
    report = Dataset()
    for answer in answers:
        uids = {
            "ReferencedSOPClassUID": answer.sop_class_uid,
            "ReferencedSOPInstanceUID": answer.sop_instance_uid,
        }
        item = headers.restore(uids if answer.sop_instance_uid else {}, Dataset())
        sequence = "ReferencedSOPSequence"
        if answer.fate == Fate.REFUSED:
            sequence = "FailedSOPSequence" if answer.sop_instance_uid else "OtherFailuresSequence"
            item.FailureReason = int(answer.status)
        elif answer.fate == Fate.DROPPED:
            item.WarningReason = int(Status.ELEMENTS_DISCARDED)
        report.setdefault(sequence, []).value.append(item)
    return report
