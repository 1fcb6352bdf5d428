"""Turning a film's measurement into a stored prediction."""

from dataclasses import replace

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import now
from app.core.node import Node
from app.models import local_points, registry
from app.models.ages import overlap
from app.models.measuring import Measurement
from app.models.serving import Rule
from app.models.version import ModelVersion, OperatingPoint
from app.studies.tables import Image, Prediction, Study
from ml.refusals import OutOfScope
from ml.scope.age_bands import AgeBand


def record(
    session: Session,
    rule: Rule,
    image: Image,
    measured: Measurement,
    by: Caller,
    file_name: str,
    stated_age: float | None = None,
) -> Prediction:
    """All that the node knows of the image and its study counts, whichever file it came from."""
    known, version = image.known, rule.version
    if stated_age is not None:
        known = replace(known, ages=(*known.ages, stated_age))
    prediction = Prediction(
        file_name=file_name,
        age_years=known.age,
        age_band=AgeBand.of(rule.age(measured, known)),
        threshold=version.threshold,
        model_version=version.id,
        hidden=False,
        requested_by=by.name,
        made_at=now(),
    )
    try:
        decision = rule.decide(measured, known)
    except OutOfScope as refusal:
        prediction.reason, prediction.detail = refusal.reason, str(refusal)
    else:
        prediction.label, prediction.probability = decision.label, decision.probability
        prediction.threshold = decision.threshold
        prediction.local_point_id = decision.local_point_id
        was_shown = any(each.label and not each.hidden for each in image.predictions)
        prediction.hidden = rule.shadow and image.verdict is None and not was_shown
    image.predictions.insert(0, prediction)
    action = "scored image" if prediction.label else "refused to score image"
    detail = {"image": image.id, "version": version.id}
    audit.record(session, Topic.STUDY, action, image.study.id, detail)
    return prediction


def operating_point(session: Session, node: Node, prediction: Prediction) -> OperatingPoint:
    """The one that a scored prediction used."""
    if prediction.local_point_id:
        return local_points.get(session, node, prediction.local_point_id)
    version = registry.get(session, prediction.model_version)
    used = (each for each in version.points if prediction.age_band in _bands(each))
    return next(used, version.points[0])  # The first release recorded no band.


def _bands(point: OperatingPoint) -> list[AgeBand]:
    return [band for band in AgeBand if overlap(band.ages, point.ages)]


def outdated(study: Study, version: ModelVersion | None) -> list[str]:
    """The images whose prediction rests on another age, or another version, than holds now."""
    return [
        image.id
        for image in study.images
        if (latest := image.latest)
        and (image.frontal_chest or latest.label)
        and (
            latest.age_years != image.known.age
            or not image.frontal_chest
            or (version and latest.model_version != version.id)
        )
    ]
