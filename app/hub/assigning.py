"""Which sites are asked to train and to validate, as they come, go and fail."""

from app.core.database import now
from app.core.settings import Settings
from app.hub import deadlines
from app.hub.tables import Assignment, Round, Site
from app.protocol.states import Stage, WorkState
from ml.federated import fedavg

SWAPPED = "Its labels looked swapped at its last validation. It trains again once they do not."
SUSPECTED = "A masked sum was garbage, so the hospitals sit out in turn until one is sound."


def assign_training(settings: Settings, round_: Round, willing: list[Site]) -> None:
    """Keeps the share C of the willing sites at work, and at least the quorum."""
    recipe, asked = round_.run.recipe, {work.site_id for work in round_.work(Stage.TRAIN)}
    unasked = {site.id: site for site in willing if site.id not in asked}
    for site in list(unasked.values()):
        if site.labels_swapped or site.id == round_.suspect_id:
            work = assign(round_, unasked.pop(site.id), Stage.TRAIN)
            work.state = WorkState.SET_ASIDE
            work.error = SWAPPED if site.labels_swapped else SUSPECTED

    counting = {
        work.site_id
        for work in round_.work(Stage.TRAIN)
        if work.state == WorkState.DONE
        or (work.is_awaited and deadlines.is_at_work(round_, work, settings))
    }
    seed, able = recipe.seed + round_.position, counting | unasked.keys()
    least = round_.fewest_updates
    for chosen in fedavg.choose_sites(able, recipe.fraction, seed, counting, least):
        assign(round_, unasked[chosen], Stage.TRAIN)


def assign_validation(round_: Round, present: list[Site]) -> None:
    asked = {work.site_id for work in round_.work(Stage.VALIDATE)}
    for site in present:
        if site.can_validate and site.id not in asked:
            assign(round_, site, Stage.VALIDATE)


def assign(round_: Round, site: Site, stage: Stage) -> Assignment:
    work = Assignment(
        site=site, site_id=site.id, stage=stage, state=WorkState.WAITING, active_at=now()
    )
    round_.assignments.append(work)
    return work
