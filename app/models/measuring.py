"""What the networks make of a film's pixels. `app.models.serving` decides on the answer."""

from dataclasses import dataclass, replace

from app.core.node import Node
from app.models import networks
from app.models.version import Network
from ml.imaging.decoding import network_input
from ml.imaging.film import Film
from ml.refusals import NotFrontalChest
from ml.scope import ood_detector
from ml.scope.age_bands import AgeBand
from ml.scope.populations import Point


@dataclass(frozen=True)
class Measurement:
    log_odds: float | None
    """None if no classifier was asked."""
    point: Point | None = None
    """None where the operator has turned the scope check off."""
    apparent_band: AgeBand = AgeBand.YOUNG_CHILD
    not_frontal: str | None = None
    """Why the pixels are not those of a frontal chest X-ray, if they are not."""

    @classmethod
    def at(cls, node: Node, point: Point | None, log_odds: float | None) -> "Measurement":
        if point is None:
            return cls(log_odds)
        detector, not_frontal = networks.detector(node), None
        try:
            detector.check_frontal(point)
        except NotFrontalChest as refusal:
            not_frontal = refusal.cause
        return cls(log_odds, point, detector.apparent_age(point), not_frontal)


def measure(node: Node, network: Network | None, film: Film) -> Measurement:
    return replace(scope_of(node, film), log_odds=log_odds_of(node, network, film))


def log_odds_of(node: Node, network: Network | None, film: Film) -> float | None:
    if network is None:
        return None
    return float(networks.classifier(node, network)(network_input(film, network.input_size)).mean())


def scope_of(node: Node, film: Film) -> Measurement:
    """All but the log-odds."""
    point = None
    if node.settings.scope_check:
        point = networks.detector(node).point(network_input(film, ood_detector.INPUT_SIZE))
    measured = Measurement.at(node, point, log_odds=None)
    try:
        film.check_plausible()
    except NotFrontalChest as refusal:
        return replace(measured, not_frontal=refusal.cause)
    return measured
