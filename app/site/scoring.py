"""Counts and sums over some of this hospital's patients, through the networks that serve."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter

from app.core.blobs import digest_of
from app.core.errors import InvalidInput
from app.core.node import Node
from app.models import networks
from app.models.version import Network
from ml.evaluation.metrics import Tally
from ml.files import write_atomically
from ml.progress import Progress
from ml.scope import ood_detector
from ml.training.dataset import Dataset, Example

T = TypeVar("T")


def tally(node: Node, network: Network, cohort: list[Example], progress: Progress) -> Tally:
    """The network's weights must be in the node's store."""

    def count() -> Tally:
        dataset = Dataset(cohort, network.input_size, node.image_cache)
        maps = networks.classifier(node, network).each(dataset.films(progress))
        log_odds = np.array([by_place.mean() for by_place in maps])
        if not np.isfinite(log_odds).all():
            raise InvalidInput("diverged", "The model's scores are not numbers.")
        return Tally.of(log_odds, dataset.targets)

    question = f"{network.weights} {network.input_size}"
    return _remembered(node, question, cohort, TypeAdapter(Tally), count)


def centre(node: Node, cohort: list[Example], progress: Progress) -> list[float]:
    def average() -> list[float]:
        dataset = Dataset(cohort, ood_detector.INPUT_SIZE, node.image_cache)
        return networks.detector(node).centre(dataset.films(progress))

    return _remembered(node, "centre", cohort, TypeAdapter(list[float]), average)


def _remembered(
    node: Node, question: str, cohort: list[Example], kind: TypeAdapter[T], compute: Callable[[], T]
) -> T:
    """A cohort seldom changes, and the served version was usually an earlier round's candidate."""
    cases = sorted(f"{example.digest} {example.label}" for example in cohort)
    cached = node.statistics / digest_of("\n".join([question, *cases]).encode())
    if cached.exists():
        return kind.validate_json(cached.read_bytes())
    answer = compute()
    write_atomically(cached, kind.dump_json(answer))
    return answer
