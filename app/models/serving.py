"""Answering with a model version: by the quick networks where that is safe, and else exactly."""

import logging
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

from app.formats import age_ranges
from app.models import cores, networks, registry
from app.models.version import ModelVersion
from app.node import Node
from ml import guard, imaging, refusals
from ml.calibration import Calibration
from ml.dataset import batch_of
from ml.film import Film
from ml.imaging import Pixels
from ml.scope import Point, Scope

log = logging.getLogger(__name__)

LOG_ODDS_DOUBT = 0.5
DISTANCE_DOUBT = 1.0
"""What the quick networks may be off by. On validation films it was at most 0.2 and 0.85."""
PROBABILITY_TOLERANCE = 0.03
PROVING_FILMS = 20

_agreements = Counter[str]()
_distrusted: set[str] = set()


def probability(
    node: Node, version: ModelVersion, film: Film, age_years: float | None = None
) -> float:
    """Of pneumonia. Raises for an image that the version cannot judge."""
    in_scope = cores.beside(_check_scope, node, version, film, age_years)
    log_odds = _log_odds(node, version, imaging.network_input(film, version.input_size), in_scope)
    return float(version.calibration.probability(log_odds))


def _log_odds(node: Node, version: ModelVersion, pixels: Pixels, in_scope: Future[None]) -> float:
    """A version's first films, and every close call, are scored both ways and compared.

    Which score is given depends on the film alone, so that sending it again gives the same answer.
    """
    quick = None if version.id in _distrusted else networks.quick(node, version)
    estimate = float(quick(pixels).item()) if quick else None
    in_scope.result()  # A refused picture must not count against the quick network.
    if estimate is None:
        return networks.exact_log_odds(node, version)(pixels)
    stands = _is_beyond_doubt(estimate, version.calibration)
    if stands and _agreements[version.id] >= PROVING_FILMS:
        return estimate
    exact = networks.exact_log_odds(node, version)(pixels)
    if not abs(estimate - exact) <= LOG_ODDS_DOUBT:
        log.warning("Version %s is too far off in 8 bits, and is now served in fp32", version.id)
        _distrusted.add(version.id)
        return exact
    _agreements[version.id] += 1
    return estimate if stands else exact


def _is_beyond_doubt(log_odds: float, calibration: Calibration) -> bool:
    """Whether the quick network's error could change neither the label nor, much, the number."""
    low, middle, high = calibration.probability(
        [log_odds - LOG_ODDS_DOUBT, log_odds, log_odds + LOG_ODDS_DOUBT]
    )
    is_steady = max(high - middle, middle - low) < PROBABILITY_TOLERANCE
    return bool(is_steady and abs(log_odds - calibration.cut) > LOG_ODDS_DOUBT)


def _check_scope(node: Node, version: ModelVersion, film: Film, age_years: float | None) -> None:
    point = frontal_chest(node, film, version.scope)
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


def frontal_chest(node: Node, film: Film, scope: Scope | None = None) -> Point | None:
    """Raises unless it is one. None where the operator has turned the check off.

    The quick network can only admit a film, and only one well inside every boundary.
    """
    film.check_plausible()
    if not node.settings.scope_check:
        return None
    pixels, checker = imaging.network_input(film, guard.INPUT_SIZE), networks.exact_guard()
    if quick := networks.quick_guard():
        with suppress(refusals.NotFrontalChest):
            point = quick(pixels)
            checker.check_frontal(point, 2 * DISTANCE_DOUBT)
            if scope is None or scope.covers_film(point, DISTANCE_DOUBT):
                return point
    [point] = checker.points(batch_of(pixels))
    checker.check_frontal(point)
    return np.asarray(point)


def warm_up(node: Node) -> None:
    """Load what the next prediction needs, if a version is served."""
    with node.transaction() as session:
        version = registry.served(session)
    if version:
        networks.exact_log_odds(node, version)
        networks.quick(node, version)
    if node.settings.scope_check:
        networks.exact_guard()
        networks.quick_guard()
