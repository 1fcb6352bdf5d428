"""Stand-ins for a node's networks, for tests that need chosen scores."""

import math
from types import SimpleNamespace

import numpy as np

from app.models import registry
from app.models.networks import Classifiers


def score_with(node, log_odds):
    """`log_odds` takes the version and the film's pixels."""

    def classifier(version):
        def by_place(pixels):
            return np.full((2, 2), float(log_odds(version, pixels)))

        by_place.each = lambda films: map(by_place, films)
        return by_place

    node.services[Classifiers] = SimpleNamespace(get=classifier)


def answer_with(node, probability):
    with node.transaction() as session:
        line = registry.require_served(session).calibration
    raw = (math.log(probability / (1 - probability)) - line.intercept) / line.slope
    score_with(node, lambda *_: raw)
