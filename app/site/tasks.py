"""The site's jobs for its hub. Only deltas, counts and sums leave them.

While the hub is down they fail and are run again, which costs little: their results are on disk.
"""

from app.core import outages
from app.core.database import Json
from app.core.errors import Conflict
from app.core.node import Node
from app.protocol.messages import Scores
from app.protocol.orders import TrainingOrder, ValidationOrder
from app.site import downloads, masked_updates, objections, scoring
from app.site.client import HubClient
from app.site.workspace import Workspace
from app.studies import cohorts, integrity, matching
from app.studies.tables import Image
from ml.patients import MIN_PATIENTS, Split
from ml.progress import Progress, part, uncounted
from ml.scope import ood_detector
from ml.training.examples import Example

TOO_FEW = "The hospital has too few patients to keep each one anonymous."


def train(node: Node, details: Json, progress: Progress) -> None:
    order = TrainingOrder.model_validate(details)
    workspace = Workspace.as_it_stands(node, order)
    if not workspace.is_finished:
        training, size = Image.split == Split.TRAINING, order.recipe.input_size
        matching.match_all(node, progress=uncounted(progress))
        integrity.set_aside_unreadable(node, training, [size], uncounted(progress))
        workspace = Workspace.as_it_stands(node, order)
    if not workspace.is_begun:  # Images labelled since it began wait for the next round.
        cohorts.training_examples(node, order.round_number)
        workspace = Workspace.as_it_stands(node, order)

    if not workspace.is_finished:
        _check_enough_to_hide_one(workspace.examples)
        workspace.clear_others()
        outages.require_room(node.home, outages.ROOM_TO_TRAIN)
        downloads.fetch_weights(node, order.weights)
        from app.site import trainers  # It loads PyTorch.

        trainers.make_update(node, order, workspace, progress)
    progress(1)
    outcome, hub = workspace.outcome(), HubClient.of(node)
    if order.masked:
        objections.check_before_sending(node, order)
        hub.deliver_offer(order.round_number, masked_updates.offer_of(node, order, outcome))
    else:
        content = workspace.readable()
        objections.check_before_sending(node, order)
        masked_updates.give_up_masking(node, workspace)
        hub.deliver_update(order.round_number, outcome.claim, content)


def validate(node: Node, details: Json, progress: Progress) -> None:
    order = ValidationOrder.model_validate(details)
    new, old = order.candidate, order.baseline
    sizes = {ood_detector.INPUT_SIZE, new.input_size, (old or new).input_size}
    matching.match_all(node, progress=uncounted(progress))
    integrity.set_aside_unreadable(node, cohorts.HELD_BACK, sizes, uncounted(progress))
    if not (held_back := cohorts.held_back_examples(node)):
        raise Conflict("not_enough_data", TOO_FEW)

    for network in filter(None, (old, new)):
        downloads.fetch_weights(node, network.weights)
    by_band = {
        band: scoring.of_cohort(node, cohort, new, old, part(progress, index, len(held_back)))
        for index, (band, cohort) in enumerate(held_back.items())
    }
    scores = Scores(weights=new.weights, cohorts=by_band)
    progress(1)
    objections.check_before_sending(node, order)
    HubClient.of(node).deliver_scores(order.round_number, scores)


def _check_enough_to_hide_one(examples: list[Example]) -> None:
    # A hub can order anything, whatever the site said it was able to do.
    if len({example.person for example in examples}) < MIN_PATIENTS:
        raise Conflict("not_enough_data", TOO_FEW)
