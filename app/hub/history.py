"""Reading the results out of the hub's rounds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict

from sqlalchemy import ColumnElement, case, select
from sqlalchemy.orm import Session

from app.hub.tables import Assignment, Round, Site
from app.protocol.messages import Scores
from app.protocol.reports import RoundProgress, RoundReport, SiteWork, UpdateReport, mean_loss
from app.protocol.states import STAGE_DURING, Stage, WorkState
from app.protocol.updates import DeliveredUpdate

_IS_UPDATE = (Assignment.stage == Stage.TRAIN) & (Assignment.state == WorkState.DONE)
_WORK = (
    select(
        Assignment.round_number,
        Site.name,
        Assignment.stage,
        Assignment.state,
        Assignment.progress,
        Assignment.error,
        case((_IS_UPDATE, Assignment.result)),  # The other results are large, and in no report.
    )
    .join(Site)
    .order_by(Assignment.round_number, Assignment.site_id)
)
_STAGES = list(Stage)

_Work = tuple[list[SiteWork], list[UpdateReport]]


def reports(session: Session, which: ColumnElement[bool]) -> list[RoundReport]:
    """Oldest first."""
    # A round that this session loaded earlier may have ended since.
    as_now = select(Round).execution_options(populate_existing=True)
    rounds = session.scalars(as_now.where(which).order_by(Round.number)).all()
    if not rounds:
        return []
    work = _work(session, Assignment.round_number.in_(select(Round.number).where(which)))
    return [_report(round_, *work[round_.number]) for round_ in rounds]


def progress(session: Session, round_: Round, site_ids: Collection[int]) -> RoundProgress:
    sites, sent = _work(session, _in_present_stage(round_) & Assignment.site_id.in_(site_ids))[
        round_.number
    ]
    return RoundProgress(
        number=round_.number,
        masked=round_.masked,
        joinable_until=round_.joinable_until,
        deadline=round_.deadline,
        sites=sites,
        updates=sent,
    )


def sites_at_work(session: Session, round_: Round, after: int, most: int) -> list[int]:
    """The ids, in order, of those that the round's present stage has asked."""
    asked = select(Assignment.site_id).where(_in_present_stage(round_), Assignment.site_id > after)
    return list(session.scalars(asked.order_by(Assignment.site_id).limit(most)))


def updates(round_: Round) -> list[DeliveredUpdate]:
    """In site order."""
    return [DeliveredUpdate.model_validate(work.result) for work in round_.delivered(Stage.TRAIN)]


def scores(round_: Round) -> dict[str, Scores]:
    delivered = round_.delivered(Stage.VALIDATE)
    return {work.site.name: Scores.model_validate(work.result) for work in delivered}


def rename(session: Session, site: Site, name: str) -> None:
    """Everything else in a report takes the name from the site's row."""
    validated = select(Round).join(Assignment).filter_by(site_id=site.id, stage=Stage.VALIDATE)
    for round_ in session.scalars(validated.where(Round.results_json.is_not(None))):
        results = round_.results
        for result in results.by_site:
            result.site = name if result.site == site.name else result.site
        round_.results_json = results.model_dump(mode="json")


def _in_present_stage(round_: Round) -> ColumnElement[bool]:
    stage = STAGE_DURING.get(round_.state)
    return (Assignment.round_number == round_.number) & (Assignment.stage == stage)


def _work(session: Session, which: ColumnElement[bool]) -> defaultdict[int, _Work]:
    """By the round's number."""
    by_round = defaultdict[int, _Work](lambda: ([], []))
    for number, site, stage, state, done, error, result in session.execute(_WORK.where(which)):
        sites, sent = by_round[number]
        sites.append(SiteWork(site=site, stage=stage, state=state, progress=done, error=error))
        if result:
            update = DeliveredUpdate.model_validate(result)
            said = {"examples": update.examples, "loss": update.loss, "norm": update.norm}
            sent.append(
                UpdateReport(site=site, **said, **asdict(update.share) if update.share else {})
            )
    return by_round


def _report(round_: Round, sites: list[SiteWork], sent: list[UpdateReport]) -> RoundReport:
    return RoundReport(
        number=round_.number,
        state=round_.state,
        run_id=round_.run_id,
        position=round_.position,
        recipe=round_.run.recipe_json,
        masked=round_.masked,
        started_by=round_.run.starter.name,
        opened_at=round_.opened_at,
        joinable_until=round_.joinable_until,
        deadline=round_.deadline,
        ended_at=round_.ended_at,
        sites=sorted(sites, key=lambda work: _STAGES.index(work.stage)),
        updates=sent,
        training_loss=mean_loss(sent),
        base_version=round_.base_version_id,
        version=round_.version_id,
        served=round_.served,
        outcome=round_.outcome,
        run_ending=round_.run_ending,
        **round_.results_json or {},
    )
