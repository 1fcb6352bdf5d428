"""Validating a version on this hospital's films, and going live with what that found."""

from pydantic import Field

from app.accounts.roles import Caller
from app.core.database import Json
from app.core.errors import Conflict
from app.core.fields import HexId, Input
from app.core.lock import take_lock
from app.core.node import Node
from app.data import importing
from app.data.outcomes import Outcome
from app.data.sources import Source as Files
from app.jobs import leases
from app.jobs.tables import Job, JobKind, JobState, Slot
from app.models import local_points, registry
from app.models.serving import Rule
from app.operations import folder_cases
from app.studies.states import ImportTerms
from app.validation import report
from app.validation.cases import Source, StoredFilms
from app.validation.fitting import Aim
from app.validation.report import Report
from app.validation.training_history import TrainingHistory
from ml.progress import Progress, ignore_progress

MEASURED_AT_ONCE = 100
"""A request scores up to this many films itself. More are left to the worker."""


class Films(Input):
    """Which version is judged, and on which of the node's labelled studies."""

    version: HexId | None = Field(default=None, description="By default, the served one.")
    source: Source = Source.ALL


class Request(Films, Aim):
    pass


class Unmeasured(Conflict):
    def __init__(self, films: int) -> None:
        super().__init__(
            "films_not_scored", f"{films:,} films must be scored by this version first."
        )


def rule_for(node: Node, version_id: str | None) -> Rule:
    with node.transaction() as session:
        chosen = version_id or registry.require_served(session).id
        return Rule(session, node, registry.with_weights(session, node.weights, chosen))


def of_stored(node: Node, request: Request, progress: Progress | None = None) -> Report:
    """Without a `progress` to show, it raises `Unmeasured` rather than keep its caller waiting."""
    rule = rule_for(node, request.version)
    films = StoredFilms.to_judge(node, [rule.version], request.source)
    if progress is None and (waiting := films.unmeasured(node, rule.version)) > MEASURED_AT_ONCE:
        raise Unmeasured(waiting)
    return report.write(
        rule, films.measured(node, rule.version, progress or ignore_progress), request
    )


def of_files(
    node: Node, files: Files, request: Request, progress: Progress
) -> tuple[Report, list[Outcome]]:
    rule = rule_for(node, request.version)
    with node.transaction() as session:
        history = TrainingHistory(session, rule.version)
    sample, skipped = folder_cases.measure(node, rule.version, files, progress, history)
    aim = request.model_copy(update={"source": Source.VALIDATION_SET})
    return report.write(rule, sample, aim), skipped


def check_applicable(found: Report) -> None:
    if not found.points:
        reasons = " ".join(f"For {each.name}: {each.shortfall}" for each in found.groups)
        detail = reasons or "There is no labelled film that this version has not trained on."
        raise Conflict("not_enough_data", f"Nothing was applied. {detail}")


def apply(node: Node, found: Report, by: Caller) -> Report:
    """Applying what is in force already changes nothing, so one revert always undoes it."""
    check_applicable(found)
    with node.transaction(by.actor) as session:
        take_lock(session)
        in_force = list(local_points.in_force(session, node, found.model_version).values())
        if new := [point for point in found.points if point not in in_force]:
            local_points.apply(session, found.model_version, new, "applied operating points")
    return found.model_copy(update={"applied": True})


def keep_for_refitting(node: Node, files: Files, by: Caller, progress: Progress) -> list[Outcome]:
    """The next version's operating points are fitted on the same films. Returns any warnings."""
    terms, warned = ImportTerms(validation_only=True), []
    for done, outcome in enumerate(importing.import_all(node, files, by, terms)):
        progress(min(done / files.size, 1))
        warned += [outcome] if outcome.warning else []
    return warned


def start_measuring(node: Node, films: Films) -> None:
    order = films.model_copy(update={"version": rule_for(node, films.version).version.id})
    with node.transaction() as session:
        take_lock(session)
        job = leases.current(session, Slot.REPORT)
        if job and job.state in (JobState.DONE, JobState.FAILED):
            leases.cancel(session, Slot.REPORT)
        leases.want(session, Slot.REPORT, JobKind.MEASURE, 0, order.model_dump(mode="json"))
        node.job_is_new.send()


def is_measuring(job: Job, films: Films) -> bool:
    order = Films.model_validate(job.order)
    is_same = (order.version, order.source) == (films.version, films.source)
    return is_same and job.state == JobState.RUNNING


def measure(node: Node, order: Json, progress: Progress) -> None:
    """The worker's part, which fills the cache that the report is then written from."""
    films = Films.model_validate(order)
    version = rule_for(node, films.version).version
    StoredFilms.to_judge(node, [version], films.source).measured(node, version, progress)
