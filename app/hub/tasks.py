"""The hub's jobs. Each returns the digest of the weights that it made."""

import logging
from collections.abc import Iterable

from app.core.database import Json
from app.core.errors import PeerFailure
from app.core.node import Node
from app.hub.job_orders import AggregationOrder, PreparationOrder
from app.jobs.running import Declined
from app.protocol.recipe import Start, Strategy
from app.protocol.updates import grid_of
from ml.federated import aggregation, masking
from ml.federated.deltas import AGGREGATE_LEVELS, Delta
from ml.files import write_atomically
from ml.network import weights
from ml.network.layout import Arrays
from ml.progress import Progress

log = logging.getLogger(__name__)


def prepare(node: Node, order: Json, _progress: Progress) -> str:
    # These load PyTorch, which a hub needs for nothing else.
    from ml.network import initial_weights
    from ml.network.tensors import as_arrays

    recipe = PreparationOrder.model_validate(order).recipe
    if recipe.start == Start.SCRATCH:
        return node.weights.add(
            weights.to_bytes(as_arrays(initial_weights.from_scratch(recipe.seed)))
        )
    try:
        start = initial_weights.from_imagenet(recipe.seed)
    except OSError:
        log.exception("The ImageNet weights could not be fetched")
        detail = "The ImageNet weights could not be downloaded from huggingface.co."
        raise PeerFailure("download_failed", detail) from None
    return node.weights.add(weights.to_bytes(as_arrays(start)))


def aggregate(node: Node, order: Json, _progress: Progress) -> str:
    job = AggregationOrder.model_validate(order)
    store = node.updates(job.round_number)
    contents = (store.read(str(sent.delta)) for sent in job.updates)
    if job.secrets:
        exact = _mean_of_masked(job, contents)
    else:
        deltas = (Delta.unpack(content).values() for content in contents)
        updates = zip(deltas, (sent.share for sent in job.updates if sent.share), strict=True)
        exact = aggregation.combine(updates, job.recipe.strategy == Strategy.MEDIAN, node.home)
    # The hub takes the same rounded step as the sites will, and so gets the same bits.
    step = Delta.rounded(exact, AGGREGATE_LEVELS)
    result = step.added_to(weights.from_bytes(node.weights.read(job.base)))
    weights.check_fit(result)
    digest = node.weights.add(weights.to_bytes(result))
    write_atomically(node.steps.path(digest), step.pack())
    return digest


def _mean_of_masked(job: AggregationOrder, contents: Iterable[bytes]) -> Arrays:
    grid = grid_of(job.recipe, job.updates)
    secrets = [int(each, 16) for each in job.secrets]
    if (mean := grid.mean(masking.unmasked_sum(map(grid.unpack, contents), secrets))) is None:
        raise Declined("The masked sum is longer than its terms can make it.")
    return mean
