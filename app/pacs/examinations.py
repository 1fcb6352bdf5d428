"""Which examination an arriving instance belongs to. Each gets one result."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.connections.tables import Instance, InstanceState
from app.core.blobs import digest_of
from app.core.database import Json
from app.studies.identity import differ
from ml.imaging.dicom.values import cleaned
from ml.imaging.film import DicomMetadata
from ml.patients import is_placeholder


def instance_for(session: Session, said: DicomMetadata, is_pulled: bool) -> Instance:
    """The one that is here, or else a new one. A tag that one sender omits splits nothing."""
    whose = {
        "PatientID": said.patient_id,
        "IssuerOfPatientID": said.issuer,
        "AccessionNumber": said.accession_number,
    }
    of_study = session.scalars(
        select(Instance).filter_by(study_instance_uid=said.study_instance_uid)
    )
    alike = [each for each in of_study if (each.state == InstanceState.PULLED) == is_pulled]
    others = {e.examination for e in alike if _differs(e.header, whose)}
    own = [each for each in alike if each.examination not in others]
    if same := next((each for each in own if each.sop_instance_uid == said.sop_instance_uid), None):
        return same
    new = digest_of(repr((said.study_instance_uid, whose, is_pulled)).encode())
    uids = {
        "study_instance_uid": said.study_instance_uid,
        "sop_instance_uid": said.sop_instance_uid,
    }
    return Instance(examination=own[0].examination if own else new, **uids)


def patient_of(instance: Instance) -> tuple[str | None, str | None]:
    """The id and its issuer, as its study will have them."""
    said = (cleaned(instance.header.get(each, "")) for each in ("PatientID", "IssuerOfPatientID"))
    patient, issuer = (None if is_placeholder(each) else each for each in said)
    return patient, issuer


def _differs(header: Json, whose: dict[str, str | None]) -> bool:
    stored = {keyword: cleaned(header.get(keyword, "")) for keyword in whose}
    return any(
        differ(own, whose[keyword]) for keyword, own in stored.items() if not is_placeholder(own)
    )


def withdraw_misfiled(session: Session, corrected: Instance) -> None:
    """An archive that corrects a study's patient sends the same UIDs. No result goes to the old."""
    uids = {name: getattr(corrected, name) for name in ("study_instance_uid", "sop_instance_uid")}
    misfiled = (
        delete(Instance).filter_by(**uids).where(Instance.examination != corrected.examination)
    )
    session.execute(misfiled.where(Instance.state != InstanceState.PULLED))
