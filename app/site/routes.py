from pydantic import BaseModel, Field

from app.federation.messages import Opening
from app.federation.recipe import RecipeRequest
from app.federation.reports import RoundReport, RunReport, runs_of
from app.fields import Input, Number
from app.node_state import node_state
from app.problems import found
from app.site import joining, participation
from app.site.participation import Participation
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.errors import documented
from app.web.guards import admins
from app.web.routers import api_router

training = api_router(admins, prefix="/api", tags=["Training"])
membership = api_router(admins, prefix="/api", tags=["Hospitals"])


@training.post(
    "/runs",
    responses=documented(
        not_enough_data=(409, "Training needs images of 4 more patients. Import some first."),
        round_closing=(409, "Round 7 has finished training. Start again once it has closed."),
    ),
)
def start_training(request: RecipeRequest, node: ThisNode, caller: TheCaller) -> Opening:
    """Train at this hospital in the open run, opening one with this recipe if none is."""
    return participation.train(node, request, caller.actor)


@training.get("/runs")
def list_runs(session: Db) -> list[RunReport]:
    return runs_of(participation.rounds(session))


@training.post("/runs/{run_id}/cancel", status_code=204)
def cancel_run(run_id: Number, node: ThisNode, caller: TheCaller) -> None:
    """End the run everywhere. For the hub, and the hospital that started it."""
    participation.cancel(node, run_id, caller.actor)


@training.post("/runs/{run_id}/join", status_code=204)
def join_run(run_id: Number, session: Db) -> None:
    """Train here in this run. Unlike `POST /api/runs`, it never opens one."""
    participation.decide(session, run_id, take_part=True)


@training.post("/runs/{run_id}/leave", status_code=204)
def leave_run(run_id: Number, session: Db) -> None:
    """Stop training here. The run goes on at the other hospitals."""
    participation.decide(session, run_id, take_part=False)


@training.get("/rounds")
def list_rounds(session: Db) -> list[RoundReport]:
    return participation.rounds(session)


@training.get("/rounds/{number}")
def get_round(number: Number, session: Db) -> RoundReport:
    matching = (report for report in participation.rounds(session) if report.number == number)
    return found(next(matching, None), "round")


@training.get("/participation")
def get_participation(session: Db) -> Participation:
    return Participation.model_validate(node_state(session))


@training.put("/participation", status_code=204)
def set_participation(choice: Participation, session: Db) -> None:
    participation.choose(session, choice)


class Joining(Input):
    invitation: str = Field(examples=["pfi_eyJ1cmwiOi…"])


class Joined(BaseModel, from_attributes=True):
    hub_url: str
    site_name: str


@membership.post("/hub")
def join_hub(form: Joining, node: ThisNode, caller: TheCaller) -> Joined:
    return Joined.model_validate(joining.join(node, form.invitation, caller.actor))


@membership.delete("/hub", status_code=204)
def leave_hub(node: ThisNode, caller: TheCaller) -> None:
    """Become its own hub again. The node keeps its studies and the model that it serves."""
    joining.leave(node, caller.actor)
