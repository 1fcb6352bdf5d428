"""Taking in a site's update or scores. Whatever is refused, or repeated, changes nothing."""

from pydantic import BaseModel
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.blobs import digest_of
from app.core.database import Json
from app.core.errors import Conflict, InvalidInput, Problem, found
from app.core.fields import displayable
from app.core.lock import take_lock
from app.core.node import Node
from app.hub.tables import Assignment, Round, Site
from app.protocol.messages import DeliveredUpdate, Receipt, Scores, UpdateClaim
from app.protocol.states import STAGE_DURING, Stage, WorkState
from ml.federated.deltas import Delta
from ml.network.weights import InvalidWeights


def receive_update(
    session: Session, node: Node, site: Site, number: int, claim: UpdateClaim, content: bytes
) -> Receipt:
    try:
        norm = Delta.unpack(content).norm()
    except InvalidWeights as fault:
        raise _invalid(displayable(str(fault), 300)) from None
    delta = digest_of(content)
    update = DeliveredUpdate(examples=claim.examples, loss=claim.loss, delta=delta, norm=norm)
    round_, work = _assignment(session, site, number, Stage.TRAIN)
    if claim.base != round_.base_weights:
        detail = f"The update was trained from other weights than those of round {number}."
        raise Conflict("stale", detail)
    if work.state == WorkState.DONE:
        first = DeliveredUpdate.model_validate(work.result)
        return _repeated(work, first.model_copy(update={"share": None}) == update)
    _check_awaited(round_, work)
    if claim.examples > site.most_images:
        had = f"at most {site.most_images:,} at its last check-in"
        raise _invalid(f"It claims {claim.examples:,} images, and the site had {had}.")
    node.updates(number).add(content)
    return _accept(session, node, work, update, update.model_dump(exclude={"share"}))


def receive_scores(
    session: Session, node: Node, site: Site, number: int, scores: Scores
) -> Receipt:
    round_, work = _assignment(session, site, number, Stage.VALIDATE)
    if scores.weights != round_.aggregate_weights:
        raise Conflict("stale", f"The scores are of other weights than round {number}'s.")
    if work.state == WorkState.DONE:
        return _repeated(work, Scores.model_validate(work.result) == scores)
    _check_awaited(round_, work)
    for cohort in scores.cohorts.values():
        new, old = cohort.candidate, cohort.baseline
        if (old and old.cases) != (new.cases if round_.baseline_version_id else None):
            detail = "Score the promoted version, if there is one, on the same images."
            raise InvalidInput("invalid_scores", detail)
    images = sum(cohort.candidate.images for cohort in scores.cohorts.values())
    return _accept(session, node, work, scores, {"images": images})


def _invalid(cause: str) -> Problem:
    return InvalidInput("invalid_update", f"The update was refused. {cause}")


def _assignment(
    session: Session, site: Site, number: int, stage: Stage
) -> tuple[Round, Assignment]:
    take_lock(session)
    round_ = found(session.get(Round, number), "round")
    if work := session.get(Assignment, (number, site.id, stage)):
        return round_, work
    raise Conflict("not_asked", f"Round {number} has not asked this site to {stage}.")


def _check_awaited(round_: Round, work: Assignment) -> None:
    if work.stage != STAGE_DURING.get(round_.state) or not work.is_awaited:
        detail = f"Round {round_.number} has gone on without this site, and is {round_.state} now."
        raise Conflict("late", detail)


def _repeated(work: Assignment, is_the_same: bool) -> Receipt:
    """A site that missed the answer sends again."""
    if not is_the_same:
        detail = f"Round {work.round_number} has another delivery from this site, which stands."
        raise Conflict("already_delivered", detail)
    return Receipt(repeated=True)


def _accept(
    session: Session, node: Node, work: Assignment, result: BaseModel, noted: Json
) -> Receipt:
    work.state, work.progress, work.error = WorkState.DONE, 1, None
    work.result = result.model_dump(mode="json")
    what = "update" if work.stage == Stage.TRAIN else "scores"
    audit.record(session, Topic.ROUND, f"delivered {what} to round", work.round_number, noted)
    node.work_is_due.send()
    return Receipt(repeated=False)
