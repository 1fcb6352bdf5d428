"""What the studies' routes and pages take from a request."""

from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, File, Form, Header, Query, UploadFile

from app.core.fields import HexId, Identifier, MomentOrDay, Uid, displayable, start_of
from app.studies.states import Result
from app.studies.worklist import Review, Worklist
from ml.folders import sent_path
from ml.patients import MAX_AGE

ImageFile = Annotated[UploadFile, File(description="A DICOM, JPEG, PNG, TIFF, BMP or WebP image.")]


def optional_field(description: str, **limits: Any) -> Any:
    """Without an empty example, the page at /docs would fill in a made-up value, and send it."""
    return Form(description=description, json_schema_extra={"example": ""}, **limits)


Patient = Annotated[Identifier | None, optional_field("By default from the DICOM or file name.")]
AccessionNumber = Annotated[Identifier | None, optional_field("By default from the DICOM.")]
StudyUid = Annotated[
    Uid | None, optional_field("Pictures sent with one UID are images of one study.")
]
AgeYears = Annotated[float | None, optional_field("The patient's age.", ge=0, le=MAX_AGE)]
HeldTable = Annotated[HexId | None, optional_field("The `X-Table` header of the import's plan.")]
ImageId = Annotated[
    HexId | None, Query(description="One of its images. By default, the one that gives the result.")
]


def path_of(upload: UploadFile) -> PurePosixPath:
    return sent_path(upload.filename or "")


Search = Annotated[
    str,
    Header(
        max_length=2000,
        description="Percent-encoded words in the patient's id or name, the accession number, "
        "the study UID or a file's name. "
        "It is a header so that they stay out of URLs and logs.",
    ),
]
Since = Annotated[
    MomentOrDay | None,
    Query(description="Read at or after a time with its offset, or the start of a date in UTC."),
]


def _worklist(default: Review) -> Any:
    async def chosen(
        review: Review = default,
        result: Result | None = None,
        since: Since = None,
        x_search: Search = "",
    ) -> Worklist:
        return Worklist(
            review, result, start_of(since) if since else None, displayable(unquote(x_search), 200)
        )

    return Depends(chosen)


TheWorklist = Annotated[Worklist, _worklist(Review.ALL)]
OpenWorklist = Annotated[Worklist, _worklist(Review.OPEN)]
