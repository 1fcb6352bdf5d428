"""Whether this node serves the version that the hub has promoted.

The hub's gate judges all the hospitals together. A node with enough cases of its own does not
take its word: it tries the version on them first. Those figures stay here.
"""

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import Json
from app.core.node import Node
from app.jobs import leases
from app.jobs.tables import JobKind, JobState, Slot
from app.models import registry
from app.models.tables import ServingState, StoredVersion
from app.models.version import LocalValidation, ModelVersion
from app.protocol.messages import Limits
from app.site import downloads, scoring
from app.site.tables import Consent
from app.studies import cohorts
from app.studies.tables import Prediction
from ml.evaluation import criteria
from ml.evaluation.metrics import Metrics
from ml.patients import Split
from ml.progress import Progress, part
from ml.scope.populations import Population


class LocalValidationOrder(BaseModel):
    candidate: str
    served: str | None


def is_pending(session: Session) -> bool:
    state = ServingState.of(session)
    if state.pinned or state.promoted_version_id in (None, state.served_version_id):
        return False
    return session.get_one(StoredVersion, state.promoted_version_id).local_validation is None


def advance(node: Node) -> bool:
    """Take the promoted version as far as it can go. True while the worker is trying it."""
    with node.transaction() as session:
        version, pending = registry.promoted(session), is_pending(session)
        if not pending and leases.current(session, Slot.ADOPTION):
            leases.cancel(session, Slot.ADOPTION)
    if version:  # Even for a pinned node, whose admin may want to pin it next.
        downloads.fetch_weights(node, version.weights)
    if not version or not pending:
        return False
    with node.transaction() as session:
        if ServingState.locked(session).promoted_version_id != version.id or not is_pending(
            session
        ):
            return False
        validation = _validated(session, node, version)
        if validation is None:
            return True
        leases.cancel(session, Slot.ADOPTION)
        session.get_one(StoredVersion, version.id).local_validation_json = validation.model_dump(
            mode="json"
        )
        if validation.passed:
            registry.serve(session, version, validation.outcome)
        else:
            audit.record(session, Topic.MODEL, "declined", version.id, {"why": validation.outcome})
    return False


def _validated(session: Session, node: Node, version: ModelVersion) -> LocalValidation | None:
    """None until the worker has the result."""
    if objection := Limits.model_validate(Consent.of(session)).objection(version.input_size):
        return LocalValidation(passed=False, outcome=f"It was not tried here. {objection}")
    own = cohorts.summary(session)[Split.VALIDATION]
    if min(own.normal, own.pneumonia) < criteria.MIN_SITE_CASES:
        return _without_cases(session, version)
    order = LocalValidationOrder(
        candidate=version.id, served=ServingState.of(session).served_version_id
    )
    job = leases.want(session, Slot.ADOPTION, JobKind.TRY, 0, order.model_dump())
    if job.state == JobState.QUEUED:
        node.job_is_new.send()
    if job.state == JobState.FAILED:
        return LocalValidation(passed=False, outcome=f"It could not be tried here. {job.error}")
    return LocalValidation.model_validate_json(job.result) if job.result else None


def _without_cases(session: Session, version: ModelVersion) -> LocalValidation:
    """The hub's word stands, unless the node may lose answers that its radiologists get today."""
    served = registry.served(session)
    if served and (lost := ", ".join(version.scope.lost_from(served.scope))):
        answered = select(Prediction.id).where(Prediction.label.is_not(None))
        if session.scalar(answered.limit(1)):
            outcome = f"It would refuse films like those of {lost}, which this node answers now."
            return LocalValidation(passed=False, outcome=outcome)
    cases = f"{criteria.MIN_SITE_CASES} validation cases of each class"
    return LocalValidation(passed=True, outcome=f"It was not tried here, which takes {cases}.")


def validate_locally(node: Node, details: Json, progress: Progress) -> str:
    """The worker's part. The node has usually scored both versions already, in the round."""
    order = LocalValidationOrder.model_validate(details)
    with node.transaction() as session:
        new = registry.get(session, order.candidate)
        old = registry.get(session, order.served) if order.served else None
        cases = cohorts.everyone_in(session, node, Split.VALIDATION)
        held_back = cohorts.everyone_in(session, node, Split.CALIBRATION) + cases

    def measure(version: ModelVersion, step: int) -> Metrics:
        counts = scoring.tally(node, version, cases, part(progress, step, 3))
        return counts.metrics(version.calibration.cut)

    centre = scoring.centre(node, held_back, part(progress, 0, 3))
    here = Population("here", len(held_back), centre, ages=(0, 0))
    metrics, baseline = measure(new, 1), measure(old, 2) if old else None
    passed, outcome = decide(
        metrics if new.scope.covers_population(here) else None,
        baseline if old and old.scope.covers_population(here) else None,
    )
    return LocalValidation(
        passed=passed, outcome=outcome, metrics=metrics, baseline=baseline
    ).model_dump_json()


def decide(candidate: Metrics | None, served: Metrics | None) -> tuple[bool, str]:
    """Each is None if that version refuses this hospital's films."""
    if candidate is None and served is None:
        return True, "It does not cover this hospital's patients, so their films stay refused."
    if candidate is None:
        return False, "It would no longer cover this hospital's patients."
    if objection := criteria.below_floor(candidate) or (
        served and criteria.clear_loss(candidate, served)
    ):
        return False, f"It failed on this hospital's patients. {objection}"
    return True, "It passed on this hospital's patients."
