"""The site's jobs for its hub. Only deltas, counts and sums leave them.

While the hub is down they fail and are run again, which costs little: their results are on disk.
"""

import math
import secrets

from app.core import outages
from app.core.database import Json
from app.core.errors import Conflict, InvalidInput
from app.core.node import Node
from app.protocol import signing
from app.protocol.messages import Scores
from app.protocol.orders import TrainingOrder, ValidationOrder
from app.protocol.recipe import Strategy
from app.site import downloads, ledger, masked_updates, objections, scoring
from app.site.client import HubClient
from app.site.tables import MaskedBase
from app.site.workspace import Workspace
from app.studies import cohorts, integrity
from app.studies.tables import Image
from ml.federated.grid import length_of
from ml.network import weights
from ml.network.se_resnet import Weights
from ml.patients import MIN_PATIENTS, Split
from ml.privacy import accounting, dp_sgd
from ml.progress import Progress, part
from ml.scope import ood_detector
from ml.training import local_training
from ml.training.dataset import Dataset, Example
from ml.training.hardware import Hardware
from ml.training.local_training import Update
from ml.training.plan import TrainingPlan, round_schedule

TOO_FEW = "The hospital has too few patients to hide one."


def train(node: Node, details: Json, progress: Progress) -> None:
    order = TrainingOrder.model_validate(details)
    workspace = Workspace.as_it_stands(node, order)
    if not workspace.is_finished:
        training, size = Image.split == Split.TRAINING, order.recipe.input_size
        integrity.set_aside_unreadable(node, training, [size], _waiting(progress))
        workspace = Workspace.as_it_stands(node, order)
    if not workspace.is_begun:  # Images labelled since it began wait for the next round.
        cohorts.training_examples(node, order.round_number)
        workspace = Workspace.as_it_stands(node, order)

    if not workspace.is_finished:
        _check_enough_to_hide_one(workspace.dataset.examples)
        workspace.clear_others()
        outages.require_room(node.home, outages.ROOM_TO_TRAIN)
        downloads.fetch_weights(node, order.weights)
        start = weights.from_bytes(node.weights.read(order.weights))
        trainer = _private_update if order.recipe.epsilon else _update
        workspace.finish(trainer(node, order, start, workspace, progress))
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


def _seed(node: Node, order: TrainingOrder, dataset: Dataset) -> int:
    """The same update in two groups' sums would cancel out of their difference.

    So a hub must not get it twice, from the same weights or from slightly altered ones.
    """
    with node.transaction() as session:
        if session.get(MaskedBase, order.weights):
            return secrets.randbits(56)
    if not order.masked:
        return order.seed
    return int.from_bytes(signing.digest(order.seed, order.weights, dataset.fingerprint())[:7])


def _update(
    node: Node, order: TrainingOrder, start: Weights, workspace: Workspace, progress: Progress
) -> Update:
    plan = _plan(order, workspace.batch_size, _seed(node, order, workspace.dataset))
    update = local_training.train(
        start, workspace.dataset, plan, Hardware.best(), progress, workspace.checkpoint
    )
    if not math.isfinite(length_of([*update.delta.values()]) + (update.loss or 0)):
        raise InvalidInput("diverged", "Training diverged. Try a lower learning rate.")
    return update


def _private_update(
    node: Node, order: TrainingOrder, start: Weights, workspace: Workspace, progress: Progress
) -> Update:
    mechanism = accounting.calibrated(order.recipe.epsilon, order.recipe.rounds)
    ledger.total_with(node, mechanism)  # To decline before the work, and not after it.
    # Its steps of progress would tell the hub the number of films.
    update = dp_sgd.train(start, workspace.dataset, mechanism, Hardware.best(), _waiting(progress))
    progress(1)
    ledger.charge(node, order.round_number, mechanism)
    return update


def _plan(order: TrainingOrder, batch_size: int, seed: int) -> TrainingPlan:
    recipe = order.recipe
    return TrainingPlan(
        epochs=recipe.epochs,
        batch_size=batch_size,
        learning_rate=recipe.learning_rate,
        optimizer=recipe.optimizer,
        seed=seed,
        frozen_stages=recipe.frozen_stages,
        schedule=round_schedule(order.position, recipe.rounds),
        proximal=recipe.mu if recipe.strategy == Strategy.FEDPROX else 0,
    )


def validate(node: Node, details: Json, progress: Progress) -> None:
    order = ValidationOrder.model_validate(details)
    new, old = order.candidate, order.baseline
    sizes = {ood_detector.INPUT_SIZE, new.input_size, (old or new).input_size}
    integrity.set_aside_unreadable(node, cohorts.HELD_BACK, sizes, _waiting(progress))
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


def _waiting(progress: Progress) -> Progress:
    """For work that can be interrupted, and that the job's progress does not count."""
    return lambda _share: progress(0)


def _check_enough_to_hide_one(examples: list[Example]) -> None:
    # A hub can order anything, whatever the site said it was able to do.
    if len({example.person for example in examples}) < MIN_PATIENTS:
        raise Conflict("not_enough_data", TOO_FEW)
