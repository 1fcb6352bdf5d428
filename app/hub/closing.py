"""Ending a validated round: its version, the gate's verdict, and whether the run goes on."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import now
from app.core.formats import counted
from app.core.settings import Settings
from app.hub import gate, history, members, runs
from app.hub.tables import Round
from app.models import registry
from app.models.version import ModelVersion
from app.protocol.reports import Gate
from app.protocol.states import RoundState, RunEnding, Stage
from ml.federated import fedavg
from ml.scope import ood_detector
from ml.scope.populations import Scope


def gate_of(settings: Settings) -> Gate:
    return Gate(
        metric=settings.gate_metric, margin=settings.gate_margin, quorum=settings.gate_quorum
    )


def close(session: Session, settings: Settings, round_: Round) -> None:
    _judge(session, settings, round_)
    round_.state, round_.ended_at = RoundState.CLOSED, now()
    round_.run_ending = _ending(session, round_)
    verdict = "promoted" if round_.served else "held back"
    detail = {"round": round_.number, "outcome": round_.outcome}
    audit.record(session, Topic.ROUND, "closed round", round_.number)
    audit.record(session, Topic.MODEL, verdict, round_.version_id, detail)
    if round_.run_ending is None:
        following = runs.add_round(session, round_.run, round_.position + 1)
        following.base_weights = round_.aggregate_weights
        following.base_version_id = round_.version_id


def _judge(session: Session, settings: Settings, round_: Round) -> None:
    sites, updates = members.sites(session), history.updates(round_)
    turnout = gate.Turnout(
        members={site.name for site in sites},
        validators=sum(site.can_validate for site in sites),
        training_images=sum(update.examples for update in updates),
    )
    before, references = registry.promoted(session), ood_detector.reference_populations()
    scores = history.scores(round_)
    verdict = gate.judge(scores, before, references, turnout, gate_of(settings))
    version = ModelVersion(
        weights=round_.aggregate_weights,
        input_size=round_.run.recipe.input_size,
        origin=f"Round {round_.number}, trained at {counted(len(updates), 'hospital')}",
        parent=round_.base_version_id,
        calibration=verdict.calibration,
        metrics=verdict.results.validation,
        scope=verdict.scope,
    )
    registry.add(session, version)
    for work, result in zip(round_.delivered(Stage.VALIDATE), verdict.results.by_site, strict=True):
        work.site.labels_swapped = result.labels_swapped
    if verdict.objection is None:
        registry.promote(session, version)
    round_.version_id, round_.served = version.id, verdict.objection is None
    round_.results_json = verdict.results.model_dump(mode="json")
    round_.outcome = verdict.objection or _passed(verdict.scope, before)


def _passed(scope: Scope, before: ModelVersion | None) -> str:
    lost = ", ".join(scope.lost_from(before.scope)) if before else ""
    loss = f" No hospital validated it on patients like those of {lost}, so it does not cover them."
    return "It passed validation." + loss * bool(lost)


def _ending(session: Session, round_: Round) -> RunEnding | None:
    recipe = round_.run.recipe
    if round_.position >= recipe.rounds:
        return RunEnding.COMPLETED
    so_far = session.scalars(select(Round).filter_by(run_id=round_.run_id).order_by(Round.number))
    losses = [loss for earlier in so_far if (loss := earlier.results.loss) is not None]
    return RunEnding.CONVERGED if fedavg.has_converged(losses, recipe.patience) else None
