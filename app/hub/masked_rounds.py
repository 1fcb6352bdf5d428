"""The hub's part in masking: it gathers a group's uploads, and then three sites' shares.

`ml.federated.masking` explains the protocol.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.database import now
from app.core.settings import Settings
from app.hub import assigning, deadlines, members, runs
from app.hub.tables import OUT, Assignment, Round
from app.protocol.recipe import Strategy
from app.protocol.states import RoundState, Stage, WorkState
from app.protocol.updates import MaskedUpdate, Release
from ml.federated import masking
from ml.federated.masking import FEWEST_SITES

GARBAGE = "The masked sum was garbage, so one of the hospitals is broken."


def can_be_masked(session: Session, round_: Round) -> bool:
    recipe = round_.run.recipe
    able = [site for site in members.sites(session) if site.can_train or not site.seen_at]
    return recipe.masked and recipe.strategy != Strategy.MEDIAN and len(able) >= FEWEST_SITES


def begin(round_: Round) -> None:
    """With too few offers the round asks for readable updates, which each site may decline."""
    trained = round_.delivered(Stage.TRAIN)
    if len(trained) >= FEWEST_SITES:
        return _ask_the_group(round_, RoundState.MASKING, Stage.MASK)
    round_.masked, round_.attempt = False, round_.attempt + 1
    round_.deadline = now() + round_.run.recipe.time_allowed
    for work in trained:
        work.state, work.result, work.active_at = WorkState.WAITING, None, now()
    return None


def has_dropout(session: Session, round_: Round) -> bool:
    if round_.state != RoundState.MASKING:
        return False
    asked = select(Assignment.site_id).filter_by(round_number=round_.number, stage=Stage.MASK)
    return session.scalar(asked.where(Assignment.state.in_(OUT)).limit(1)) is not None


def gather_uploads(session: Session, settings: Settings, round_: Round) -> None:
    """If a site drops out, the round steps back, and goes on with those that are left."""
    asked, uploads = round_.work(Stage.MASK), round_.delivered(Stage.MASK)
    if len(uploads) == len(asked):
        for work, upload in zip(round_.delivered(Stage.TRAIN), uploads_of(round_), strict=True):
            work.result = {**(work.result or {}), "delta": upload.content}
        return _ask_the_group(round_, RoundState.UNMASKING, Stage.RELEASE)
    if not has_dropout(session, round_):
        enough = len(uploads) >= round_.fewest_updates
        if not deadlines.is_over(round_, settings, enough, may_reach_it=True):
            return None
        deadlines.pass_over_the_rest(round_, settings)
    for training, work in zip(round_.delivered(Stage.TRAIN), asked, strict=True):
        if work.is_out:
            training.state, training.error = work.state, work.error
    round_.forget_masking()
    round_.state, round_.deadline, round_.attempt = RoundState.TRAINING, None, round_.attempt + 1
    return session.flush()


def gather_shares(session: Session, settings: Settings, round_: Round) -> None:
    released = len(round_.delivered(Stage.RELEASE))
    if secrets_of(round_):
        round_.state, round_.deadline = RoundState.AGGREGATING, None
    elif deadlines.is_over(round_, settings, False, may_reach_it=bool(round_.outstanding())):
        if released >= FEWEST_SITES:
            return spoil(session, round_)
        deadlines.pass_over_the_rest(round_, settings)
        reason = f"Unmasking the sum takes {FEWEST_SITES} hospitals, and {released} took part."
        causes = [
            f"{w.site.name}: {w.error or w.state}" for w in round_.work(Stage.RELEASE) if w.is_out
        ]
        runs.abandon(session, round_, RoundState.FAILED, " ".join([reason, *causes]))
    return None


def uploads_of(round_: Round) -> list[MaskedUpdate]:
    return [MaskedUpdate.model_validate(work.result) for work in round_.work(Stage.MASK)]


def secrets_of(round_: Round) -> list[int] | None:
    """Those of the self-masks, once enough shares are in."""
    released = {
        place: [int(each, 16) if each else None for each in Release(**work.result).shares]
        for place, work in enumerate(round_.work(Stage.RELEASE))
        if work.result
    }
    return masking.recover_secrets(released, [each.commitment for each in uploads_of(round_)])


def spoil(session: Session, round_: Round) -> None:
    """Nobody can see whose term was bad. So the round is run again, each time without one site."""
    group = [work.site_id for work in round_.delivered(Stage.TRAIN)]
    untried = [site for site in group if site > (round_.suspect_id or 0)]
    left = len(group) - (round_.suspect_id is None)
    runs.abandon(session, round_, RoundState.FAILED, GARBAGE)
    if untried and left >= round_.fewest_updates:
        round_.run_ending, round_.outcome = None, f"{GARBAGE} The run goes on without this round."
        again = runs.add_round(session, round_.run, round_.position)
        again.base_weights, again.base_version_id = round_.base_weights, round_.base_version_id
        again.suspect_id = untried[0]


def _ask_the_group(round_: Round, state: RoundState, stage: Stage) -> None:
    round_.state, round_.deadline = state, now() + round_.run.recipe.time_allowed
    for work in round_.delivered(Stage.TRAIN):
        assigning.assign(round_, work.site, stage)
