"""A delivery's DICOM object. Each attempt makes the same one, from the report's row."""

import logging
import warnings
from importlib.metadata import version

from highdicom._standard_utils import is_attribute_in_iod
from pydicom import Dataset, uid

from app.connections.tables import Delivery, Item, Report
from app.core.errors import found
from app.core.node import Node
from app.pacs import headers, secondary_capture, structured_report
from app.studies import pictures
from ml.imaging.dicom.exposure import MANUFACTURER

# highdicom's warnings quote the patient's name.
warnings.filterwarnings("ignore", module="highdicom")
logging.getLogger("highdicom").setLevel(logging.CRITICAL)

_OF_THE_SOURCE_ALONE = ("SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_MAY_BE_INVALID = ("PatientName", "ReferringPhysicianName", "PatientBirthDate", "StudyDate")


def warm_up() -> None:
    """highdicom takes a second to load its tables of the standard."""
    is_attribute_in_iod("ContentDate", uid.Comprehensive3DSRStorage)


def object_for(node: Node, delivery: Delivery) -> Dataset:
    with node.transaction() as session:
        report = found(session.get(Report, delivery.report_id), "study any more")
        header, image, made = report.instance.header, report.instance.image, report.prediction
        film = None
        if delivery.item == Item.CAPTURE and image and made:
            film = pictures.with_heat_map(node, image, made, secondary_capture.SIDE)
    # highdicom refuses values that archives hold, so the source's go in afterwards.
    plain = {**header, **dict.fromkeys(_MAY_BE_INVALID), "SpecificCharacterSet": None}
    source, common = headers.restore(plain, Dataset()), _common(report)
    del source.SpecificCharacterSet
    if delivery.item == Item.REPORT:
        result = structured_report.build(report, source, common)
    else:
        result = secondary_capture.build(report, source, common, film)
    result.InstanceCreationDate, result.InstanceCreationTime = (
        result.ContentDate,
        result.ContentTime,
    )
    result.pop("ContributingEquipmentSequence", None)  # It has the time of each attempt.
    return headers.restore(
        {k: v for k, v in header.items() if k not in _OF_THE_SOURCE_ALONE}, result
    )


def _common(report: Report) -> dict[str, object]:
    made, at = report.prediction, report.made_at.astimezone().replace(microsecond=0)
    return {
        "instance_number": report.number,
        "manufacturer": MANUFACTURER,
        "manufacturer_model_name": MANUFACTURER,
        "software_versions": [version("pneumofed"), *([made.model_version] if made else [])],
        "content_date": at.date(),
        "content_time": at.time(),
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }
