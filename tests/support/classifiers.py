"""Stand-ins for a node's networks, for tests that need chosen scores."""

from types import SimpleNamespace

import numpy as np

from app.models import registry
from app.models.networks import Classifiers
from app.models.version import ModelVersion, OperatingPoint
from ml.evaluation.calibration import Calibration
from ml.evaluation.metrics import logit
from ml.scope.age_bands import AgeBand
from ml.scope.populations import DIMENSIONS, Population, Scope
from tests.support import films


def score_with(node, log_odds):
    """`log_odds` takes the version and the film's pixels."""

    def classifier(version):
        return lambda pixels: np.full((2, 2), float(log_odds(version, pixels)))

    node.services[Classifiers] = SimpleNamespace(get=classifier)


def answer_with(node, probability):
    with node.transaction() as session:
        line = registry.require_served(session).calibration
    score_with(node, lambda *_: (logit(probability) - line.intercept) / line.slope)


def scored_pixels(log_odds, seed):
    """A film that `written_score` gives these log-odds, to a tenth."""
    pixels = films.pixels(seed=seed)
    pixels[:8, :8] = round(128 + 10 * log_odds)
    return pixels


def written_score(_version, pixels):
    return (int(pixels[2, 2]) - 128) / 10


def version_of(node, name, bands=(AgeBand.YOUNG_CHILD,), cut=0.0):
    """Its weights are only its name, so the node needs `score_with`."""
    line = Calibration(cut=cut)
    return ModelVersion(
        weights=node.weights.add(name.encode()),
        input_size=64,
        origin=name,
        parent=None,
        calibration=line,
        metrics=None,
        scope=Scope([Population("North", 99, [0.0] * DIMENSIONS, band.ages) for band in bands]),
        operating_points=[
            OperatingPoint(ages=band.ages, calibration=line, metrics=None, evidence=name)
            for band in bands
        ],
    )


def serve(node, version):
    with node.transaction() as session:
        registry.promote(session, version)
        registry.serve(session, version, "A test wants it.")
    return version.id
