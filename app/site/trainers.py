"""Making a site's update. This loads PyTorch, so it is imported only once there is one to make."""

import math
import secrets

from app.core.errors import InvalidInput
from app.core.node import Node
from app.protocol import signing
from app.protocol.orders import TrainingOrder
from app.protocol.recipe import Strategy
from app.site import ledger
from app.site.tables import MaskedBase
from app.site.workspace import Workspace
from ml.federated.grid import length_of
from ml.network import weights
from ml.network.se_resnet import Weights
from ml.network.tensors import as_arrays, as_tensors
from ml.privacy import accounting, dp_sgd
from ml.progress import Progress, uncounted
from ml.training import local_training
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware
from ml.training.local_training import Update
from ml.training.plan import TrainingPlan, round_schedule


def make_update(node: Node, order: TrainingOrder, workspace: Workspace, progress: Progress) -> None:
    start = as_tensors(weights.from_bytes(node.weights.read(order.weights)))
    dataset = Dataset(workspace.examples, order.recipe.input_size, node.image_cache)
    if order.recipe.epsilon:
        update = _private_update(node, order, start, dataset, progress)
    else:
        plan = _plan(order, workspace.batch_size, _seed(node, order, dataset))
        update = local_training.train(
            start, dataset, plan, Hardware.best(), progress, workspace.checkpoint
        )
    delta = as_arrays(update.delta)
    if not math.isfinite(length_of([*delta.values()]) + (update.loss or 0)):
        raise InvalidInput("diverged", "Training diverged. Try a lower learning rate.")
    workspace.finish(delta, update.examples, update.loss)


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


def _private_update(
    node: Node, order: TrainingOrder, start: Weights, dataset: Dataset, progress: Progress
) -> Update:
    mechanism = accounting.calibrated(order.recipe.epsilon, order.recipe.rounds)
    ledger.total_with(node, mechanism)  # To decline before the work, and not after it.
    # Its steps of progress would tell the hub the number of films.
    update = dp_sgd.train(start, dataset, mechanism, Hardware.best(), uncounted(progress))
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
