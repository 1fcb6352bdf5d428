"""Counts and sums over some of this hospital's patients."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import TypeAdapter

from app.blobs import digest_of
from app.models.version import Network
from app.node import Node
from app.problems import Problem
from ml import guard, weights
from ml.dataset import Dataset, Example, Progress
from ml.files import write_atomically
from ml.hardware import Hardware
from ml.inference import Scorer
from ml.metrics import Tally

T = TypeVar("T")


def tally(node: Node, network: Network, cohort: list[Example], progress: Progress) -> Tally:
    """The network's weights must be in the node's store."""

    def count() -> Tally:
        dataset = Dataset(cohort, network.input_size, node.image_cache)
        scorer = Scorer(weights.from_bytes(node.weights.read(network.weights)), Hardware.best())
        log_odds = scorer.dataset_log_odds(dataset, progress)
        if not log_odds.isfinite().all():
            raise Problem(422, "diverged", "The model's scores are not numbers.")
        return Tally.of(log_odds, dataset.targets)

    question = f"{network.weights} {network.input_size}"
    return _remembered(node, question, cohort, TypeAdapter(Tally), count)


def centre(node: Node, cohort: list[Example], progress: Progress) -> list[float]:
    def average() -> list[float]:
        dataset = Dataset(cohort, guard.INPUT_SIZE, node.image_cache)
        return guard.shipped_guard().centre(dataset, progress)

    return _remembered(node, "centre", cohort, TypeAdapter(list[float]), average)


def part(progress: Progress, index: int, parts: int) -> Progress:
    return lambda share: progress((index + share) / parts)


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
