"""Counts and sums over this hospital's held-back patients, through the networks that serve."""

import math

from app.core.errors import InvalidInput
from app.core.node import Node
from app.core.outages import RETRY_SECONDS, Outage
from app.models.version import Network
from app.protocol.messages import CohortScores
from app.studies import measurements
from ml.evaluation.metrics import Tally
from ml.progress import Progress, part
from ml.scope.populations import centre_of
from ml.training.examples import Example


def of_cohort(
    node: Node, cohort: list[Example], new: Network, old: Network | None, progress: Progress
) -> CohortScores:
    """The networks' weights must be in the node's store."""
    digests = [example.digest for example in cohort]
    points = measurements.points(node, digests, part(progress, 0, 3))
    return CohortScores(
        centre=centre_of([point for point in points if point is not None]),
        candidate=tally(node, new, cohort, part(progress, 1, 3)),
        baseline=old and tally(node, old, cohort, part(progress, 2, 3)),
    )


def tally(node: Node, network: Network, cohort: list[Example], progress: Progress) -> Tally:
    scores = measurements.log_odds(node, network, [each.digest for each in cohort], progress)
    log_odds = [score for score in scores if score is not None]
    if len(log_odds) < len(cohort):  # Leaving one out would show it in the sums.
        raise Outage("cohort_changed", "A held-back film has gone meanwhile.", RETRY_SECONDS)
    if not all(map(math.isfinite, log_odds)):
        raise InvalidInput("diverged", "The model's scores are not numbers.")
    return Tally.by_finding(log_odds, [each.label for each in cohort])
