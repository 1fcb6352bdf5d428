"""Turning a film's measurement into a stored prediction."""

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import now
from app.models import serving
from app.models.serving import Measurement
from app.models.version import ModelVersion
from app.studies.tables import Image, Prediction, Study
from ml.labels import Label
from ml.refusals import OutOfScope


def record(
    session: Session,
    image: Image,
    version: ModelVersion,
    measured: Measurement,
    file_name: str,
    by: Caller,
) -> Prediction:
    """All that the node knows of the image and its study counts, whichever file it came from."""
    study = image.study
    prediction = Prediction(
        file_name=file_name,
        age_years=study.age_years,
        threshold=version.threshold,
        model_version=version.id,
        requested_by=by.name,
        made_at=now(),
    )
    ages = study.recorded_age, study.stated_age
    try:
        probability = serving.decide(version, measured, image.modality, image.view, ages)
    except OutOfScope as refusal:
        prediction.reason, prediction.detail = refusal.reason, str(refusal)
    else:
        prediction.probability = probability
        prediction.label = Label.PNEUMONIA if probability >= version.threshold else Label.NORMAL
    image.predictions.insert(0, prediction)
    action = "scored image" if prediction.label else "refused to score image"
    audit.record(session, Topic.STUDY, action, study.id, {"image": image.id, "version": version.id})
    return prediction


def outdated(study: Study, version: ModelVersion | None) -> list[str]:
    """The images whose prediction rests on another age, or another version, than holds now."""
    return [
        image.id
        for image in study.images
        if (latest := image.prediction)
        and image.frontal_chest
        and (
            latest.age_years != study.age_years or (version and latest.model_version != version.id)
        )
    ]
