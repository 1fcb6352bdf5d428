"""Answering with a model version: first measure the film, then decide what may be said of it.

The two are apart because the decision also rests on what the node already knows of the patient.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from app.core.formats import age_ranges
from app.core.node import Node
from app.models import networks, registry
from app.models.version import ModelVersion
from ml.imaging.decoding import network_input
from ml.imaging.film import DicomMetadata, Film
from ml.refusals import NotFrontalChest, PopulationNotValidated
from ml.scope import ood_detector, tags
from ml.scope.populations import Point


@dataclass(frozen=True)
class Measurement:
    """What the networks make of a film's pixels."""

    not_frontal: str | None
    """Why the pixels are not those of a frontal chest X-ray, if they are not."""
    point: Point | None
    """None where the operator has turned the scope check off."""
    log_odds: float | None
    """None if no version was asked."""

    def objection(self, modality: str | None, view: str | None) -> NotFrontalChest | None:
        by_pixels = NotFrontalChest(self.not_frontal) if self.not_frontal else None
        return tags.objection(modality, view) or by_pixels


def measure(node: Node, version: ModelVersion | None, film: Film) -> Measurement:
    not_frontal = point = log_odds = None
    try:
        film.check_plausible()
        if node.settings.scope_check:
            detector = networks.detector(node)
            point = detector.point(network_input(film, ood_detector.INPUT_SIZE))
            detector.check_frontal(point)
    except NotFrontalChest as refusal:
        not_frontal = refusal.cause
    if version:
        by_place = networks.classifier(node, version)(network_input(film, version.input_size))
        log_odds = float(by_place.mean())
    return Measurement(not_frontal, point, log_odds)


def decide(
    version: ModelVersion,
    measured: Measurement,
    modality: str | None,
    view: str | None,
    ages: Iterable[float | None],
) -> float:
    """The probability of pneumonia. Raises `OutOfScope` where the version cannot judge."""
    if objection := measured.objection(modality, view):
        raise objection
    for age in ages:
        if age is not None and not version.scope.covers_age(age):
            raise PopulationNotValidated(
                f"The model covers ages {age_ranges(version.scope.ages)}, "
                f"and this patient is {round(age, 2):g}."
            )
    if measured.point is not None and not version.scope.covers_film(measured.point):
        raise PopulationNotValidated(
            "The film is unlike those that the model was validated on, "
            "in the patient's age or in how it was taken."
        )
    assert measured.log_odds is not None, "The film was measured without a version."
    return float(version.calibration.probability(measured.log_odds))


def probability(node: Node, version: ModelVersion, film: Film) -> float:
    """Both steps, for a film of which nothing is known but its own tags."""
    known = film.metadata or DicomMetadata()
    measured = measure(node, version, film)
    return decide(version, measured, known.modality, known.view, [known.age_years])


def warm_up(node: Node) -> None:
    """Load what the next prediction needs, if a version is served."""
    with node.transaction() as session:
        version = registry.served(session)
    if version:
        networks.classifier(node, version)
    if node.settings.scope_check:
        networks.detector(node)
