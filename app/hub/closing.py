"""Ending a validated round: its version, the gate's verdict, and whether the run goes on."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.database import now
from app.core.formats import BANDS, counted
from app.core.settings import Settings
from app.hub import gate, history, members, runs
from app.hub.tables import Round
from app.models import registry
from app.models.ages import TYPICAL_AGES
from app.models.version import ModelVersion
from app.protocol.reports import Gate
from app.protocol.states import RoundState, RunEnding, Stage
from ml.federated import fedavg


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
        following.base_version_id, following.suspect_id = round_.version_id, round_.suspect_id


def _judge(session: Session, settings: Settings, round_: Round) -> None:
    sites, updates = members.sites(session), history.updates(round_)
    turnout = gate.Turnout(
        members={site.name for site in sites},
        validators=sum(site.can_validate for site in sites),
        training_images=sum(update.examples for update in updates),
    )
    before = registry.promoted(session)
    decision = gate.judge(history.scores(round_), before, turnout, gate_of(settings))
    version = ModelVersion(
        weights=round_.aggregate_weights,
        input_size=round_.run.recipe.input_size,
        origin=f"Round {round_.number}, trained at {counted(len(updates), 'hospital')}",
        parent=round_.base_version_id,
        calibration=decision.calibration,
        metrics=decision.results.validation,
        scope=decision.scope,
        operating_points=decision.points,
    )
    registry.add(session, version)
    swapped = {result.site for result in decision.results.by_site if result.labels_swapped}
    for work in round_.delivered(Stage.VALIDATE):
        work.site.labels_swapped = work.site.name in swapped
    if decision.objection is None:
        registry.promote(session, version)
    round_.version_id, round_.served = version.id, decision.objection is None
    round_.results_json = decision.results.model_dump(mode="json")
    round_.outcome = decision.objection or _passed(version, before)


def _passed(version: ModelVersion, before: ModelVersion | None) -> str:
    def named(has: ModelVersion | None, lacks: ModelVersion | None) -> str:
        ages = TYPICAL_AGES.items()
        only = (
            b
            for b, age in ages
            if has and has.point_for(age) and not (lacks and lacks.point_for(age))
        )
        return " and ".join(BANDS[band] for band in only)

    sentences = ["It passed validation."]
    if before and (gained := named(version, before)):
        sentences.append(f"It is newly validated for {gained}.")
    if lost := named(before, version):
        sentences.append(f"It is not validated for {lost}, as this round gave too little evidence.")
    return " ".join(sentences)


def _ending(session: Session, round_: Round) -> RunEnding | None:
    recipe = round_.run.recipe
    if round_.position >= recipe.rounds:
        return RunEnding.COMPLETED
    so_far = session.scalars(select(Round).filter_by(run_id=round_.run_id).order_by(Round.number))
    losses = [loss for earlier in so_far if (loss := earlier.results.loss) is not None]
    return RunEnding.CONVERGED if fedavg.has_converged(losses, recipe.patience) else None
