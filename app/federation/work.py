"""The hub's jobs. Each returns the digest of the weights that it made."""

import logging

from app.database import Json
from app.federation.job_orders import AggregationOrder, PreparationOrder
from app.federation.recipe import Start, Strategy
from app.node import Node
from app.problems import Problem
from ml import aggregation, initial_weights, weights
from ml.dataset import Progress
from ml.deltas import AGGREGATE_LEVELS, Delta
from ml.files import write_atomically

log = logging.getLogger(__name__)


def prepare(node: Node, order: Json, _progress: Progress) -> str:
    recipe = PreparationOrder.model_validate(order).recipe
    if recipe.start == Start.SCRATCH:
        return node.weights.add(weights.to_bytes(initial_weights.from_scratch(recipe.seed)))
    try:
        start = initial_weights.from_imagenet(recipe.seed)
    except OSError:
        log.exception("The ImageNet weights could not be fetched")
        detail = "The ImageNet weights could not be downloaded from huggingface.co."
        raise Problem(502, "download_failed", detail) from None
    return node.weights.add(weights.to_bytes(start))


def aggregate(node: Node, order: Json, _progress: Progress) -> str:
    job = AggregationOrder.model_validate(order)
    store = node.updates(job.round_number)
    updates = (
        (Delta.unpack(store.read(sent.delta)).values(), sent.share)
        for sent in job.updates
        if sent.share
    )
    exact = aggregation.combine(updates, job.strategy == Strategy.MEDIAN, scratch=node.home)
    # The hub takes the same rounded step as the sites will, and so gets the same bits.
    step = Delta.rounded(exact, AGGREGATE_LEVELS)
    result = step.added_to(weights.from_bytes(node.weights.read(job.base)))
    weights.check_fit(result)
    digest = node.weights.add(weights.to_bytes(result))
    write_atomically(node.steps.path(digest), step.pack())
    return digest
