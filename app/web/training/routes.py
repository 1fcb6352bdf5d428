from pydantic import BaseModel, Field

from app.core.errors import found
from app.core.fields import Input, Number
from app.operations import membership, round_history, training
from app.protocol.messages import Opening
from app.protocol.recipe import RecipeRequest
from app.protocol.reports import RoundReport, RunReport
from app.site import participation
from app.site.participation import Participation
from app.site.tables import Consent, Membership
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.errors import documented
from app.web.guards import admins
from app.web.routers import api_router

running = api_router(admins, prefix="/api", tags=["Training"])
joining = api_router(admins, prefix="/api", tags=["Hospitals"])


@running.post(
    "/runs",
    responses=documented(
        not_enough_data=(409, "Training needs images of 4 more patients. Import some first."),
        round_closing=(409, "Round 7 has finished training. Start again once it has closed."),
    ),
)
def start_training(request: RecipeRequest, node: ThisNode, caller: TheCaller) -> Opening:
    """Train at this hospital in the open run, opening one with this recipe if none is."""
    return training.train(node, request, caller.actor)


@running.get("/runs")
def list_runs(session: Db) -> list[RunReport]:
    return round_history.present(session).runs()


@running.post("/runs/{run_id}/cancel", status_code=204)
def cancel_run(run_id: Number, node: ThisNode, caller: TheCaller) -> None:
    """End the run everywhere. For the hub, and the hospital that started it."""
    training.cancel(node, run_id, caller.actor)


@running.post("/runs/{run_id}/join", status_code=204)
def join_run(run_id: Number, session: Db, node: ThisNode) -> None:
    """Train here in this run. Unlike `POST /api/runs`, it never opens one."""
    training.decide(session, node, run_id, take_part=True)


@running.post("/runs/{run_id}/leave", status_code=204)
def leave_run(run_id: Number, session: Db, node: ThisNode) -> None:
    """Stop training here. The run goes on at the other hospitals."""
    training.decide(session, node, run_id, take_part=False)


@running.get("/rounds")
def list_rounds(session: Db) -> list[RoundReport]:
    return training.rounds(session)


@running.get("/archived-rounds")
def list_archived_rounds(session: Db) -> dict[str, list[RoundReport]]:
    """From before this node's present federation, by their hub."""
    return {hub: known.reports() for hub, known in round_history.archived(session).items()}


@running.get("/rounds/{number}")
def get_round(number: Number, session: Db) -> RoundReport:
    known = round_history.present(session)
    matching = known.reports([each for each in known.outlines if each.key == number])
    return found(next(iter(matching), None), "round")


@running.get("/participation")
def get_participation(session: Db) -> Participation:
    return Participation.model_validate(Consent.of(session))


@running.put("/participation", status_code=204)
def set_participation(choice: Participation, session: Db, node: ThisNode) -> None:
    participation.choose(session, node, choice)


class Joining(Input):
    invitation: str = Field(examples=["pfi_eyJ1cmwiOi…"])
    allow_unmasked: bool = Field(
        default=False, description="Whether that hub may read this hospital's updates."
    )


class Joined(BaseModel, from_attributes=True):
    hub_url: str
    site_name: str


@joining.post("/hub")
def join_hub(form: Joining, node: ThisNode, caller: TheCaller) -> Joined:
    state = membership.join(node, form.invitation, caller.actor, form.allow_unmasked)
    return Joined.model_validate(state)


@joining.delete("/hub", status_code=204)
def leave_hub(node: ThisNode, caller: TheCaller) -> None:
    """Become its own hub again. The node keeps its studies and the model that it serves."""
    membership.leave(node, caller.actor)


@joining.delete("/hub/notice", status_code=204)
def dismiss_notice(session: Db) -> None:
    """Stop showing that the hub which this node left could not be told."""
    Membership.locked(session).untold_hub = None
