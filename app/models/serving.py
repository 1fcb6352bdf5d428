"""Answering with a model version, whose network stays in memory."""

import functools
import os
import threading
from pathlib import Path

from app.formats import age_ranges
from app.models import registry
from app.models.version import ModelVersion, Network
from app.node import Node
from ml import guard, imaging, refusals, weights
from ml.film import Film
from ml.inference import Scorer
from ml.scope import Point

_loading = threading.Lock()

decoding = threading.BoundedSemaphore(min(os.cpu_count() or 1, 4))
"""Held while an image is in memory: the largest takes about a gigabyte to decode."""


def probability(
    node: Node, version: ModelVersion, film: Film, age_years: float | None = None
) -> float:
    """Of pneumonia. Raises for an image that the version cannot judge."""
    point = frontal_chest(node, film)
    for age in (age_years, film.facts.age_years):
        if age is not None and not version.scope.covers_age(age):
            raise refusals.PopulationNotValidated(
                f"The model covers ages {age_ranges(version.scope.ages)}, "
                f"and this patient is {round(age, 2):g}."
            )
    if point is not None and not version.scope.covers_film(point):
        raise refusals.PopulationNotValidated(
            "The film is unlike those that the model was validated on, "
            "in the patient's age or in how it was taken."
        )
    log_odds = scorer(node, version).film_log_odds(imaging.network_input(film, version.input_size))
    return float(version.calibration.probability(log_odds))


def frontal_chest(node: Node, film: Film) -> Point | None:
    """Raises unless it is one. None where the operator has turned the check off."""
    film.check_plausible()
    if not node.settings.scope_check:
        return None
    with _loading:
        checker = guard.shipped_guard()
    return checker.frontal_chest(imaging.network_input(film, guard.INPUT_SIZE))


def warm_up(node: Node) -> None:
    with node.transaction() as session:
        version = registry.served(session)
    if version:
        scorer(node, version)


def scorer(node: Node, network: Network) -> Scorer:
    with _loading:
        return _load(node.weights.path(network.weights))


@functools.lru_cache(maxsize=2)  # The served version and, during a change, the one before.
def _load(path: Path) -> Scorer:
    return Scorer(weights.from_bytes(path.read_bytes()))
