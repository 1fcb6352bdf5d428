"""Who gets an answer, and at which threshold. Serving, validation and adoption all ask here.

1. Is it a frontal chest X-ray? Its tags and pixels decide, unless a reader has overruled them.
2. Is there evidence for its group? That is its age band and, at this node, its X-ray machine.
3. The answer uses that group's operating point: this hospital's own, or else the version's.
"""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import select, true
from sqlalchemy.orm import Session

from app.core.formats import BANDS, age_ranges
from app.core.node import Node
from app.models import ages, local_points, networks, registry
from app.models.measuring import Measurement
from app.models.tables import ServingState, StatedAges
from app.models.version import LocalPoint, ModelVersion, OperatingPoint
from ml.imaging.film import DicomMetadata
from ml.labels import Label
from ml.refusals import NotFrontalChest, PopulationNotValidated, Unfit
from ml.scope import tags
from ml.scope.age_bands import AgeBand
from ml.scope.populations import Population, includes
from ml.scope.tags import Rendition

# Read for every film, so without the ORM, which would first flush the half-made study.
_CHOICES = select(ServingState.shadow, StatedAges.youngest, StatedAges.oldest).join(
    StatedAges, true()
)


@dataclass(frozen=True)
class Known:
    """What the node knows of a film, besides its pixels."""

    modality: str | None = None
    view: str | None = None
    machine: str | None = None
    ages: tuple[float, ...] = ()
    """The first picks the group. Each must have evidence."""
    confirmed_frontal: bool = False
    """By a reader."""
    body_part: str | None = None
    rendition: Rendition | None = None

    @classmethod
    def from_tags(cls, said: DicomMetadata | None, stated_age: float | None = None) -> "Known":
        said = said or DicomMetadata()
        given = tuple(age for age in (said.age_years, stated_age) if age is not None)
        return cls(
            said.modality, said.view, said.machine, given, False, said.body_part, said.rendition
        )

    @property
    def age(self) -> float | None:
        return next(iter(self.ages), None)

    @property
    def is_ruled_out(self) -> bool:
        """By its tags, whatever its pixels show."""
        return self.objection(Measurement(None)) is not None

    def objection(self, measured: Measurement) -> Unfit | None:
        """A reader can overrule all but raw data and results."""
        by_pixels = NotFrontalChest(measured.not_frontal) if measured.not_frontal else None
        by_tags = tags.objection(self.modality, self.view, self.body_part)
        not_frontal = None if self.confirmed_frontal else by_tags or by_pixels
        if self.rendition == Rendition.COLOURED and (not_frontal or self.confirmed_frontal):
            return not_frontal  # Any photograph has colours.
        return (self.rendition or Rendition.FILM).objection() or not_frontal


@dataclass(frozen=True)
class Decision:
    point: OperatingPoint
    local_point_id: int | None
    probability: float

    @property
    def threshold(self) -> float:
        return self.point.calibration.threshold

    @property
    def label(self) -> Label:
        return Label.PNEUMONIA if self.probability >= self.threshold else Label.NORMAL


class Rule:
    """A version, with this hospital's own operating points for it."""

    def __init__(self, session: Session, node: Node, version: ModelVersion) -> None:
        self._node, self.version = node, version
        self._local = local_points.standing(session, node, version.id)
        self.shadow, youngest, oldest = session.connection().execute(_CHOICES).one()
        self._stated_ages = None if youngest is None or oldest is None else (youngest, oldest)

    def age(self, measured: Measurement, known: Known) -> float:
        age = ages.age_of(known.age, measured.apparent_band, self._stated_ages)
        if self.version.format == 1 and known.age is None and not self._points(age, known.machine):
            # Its ages are as hospitals stated them, or 1 to 5 by default, so its films count too.
            for each in self.version.scope.covered:
                if measured.point is None or self._is_of_band(each, AgeBand.of(age)):
                    return min(max(age, each.ages[0]), each.ages[1])
        return age

    def decide(self, measured: Measurement, known: Known) -> Decision:
        """Raises `OutOfScope` for a film that gets no answer."""
        if objection := known.objection(measured):
            raise objection
        age = self.age(measured, known)
        self._check_ages(measured, known, age)
        candidates = self._points(age, known.machine)
        for point_id, point in candidates:
            if known.confirmed_frontal or self._is_like_evidence(measured, point, age):
                assert measured.log_odds is not None, "It was measured without a classifier."
                return Decision(
                    point, point_id, float(point.calibration.probability(measured.log_odds))
                )
        raise PopulationNotValidated("The film is unlike all that the model was validated on.")

    def _is_of_band(self, population: Population, band: AgeBand) -> bool:
        looks = networks.detector(self._node).apparent_age(np.array(population.centre, np.float32))
        return looks == band or ages.overlap(population.ages, band.ages)

    def _points(self, age: float, machine: str | None) -> list[tuple[int | None, OperatingPoint]]:
        """Those that could answer, the preferred one first."""
        points: list[tuple[int | None, OperatingPoint]] = [
            (number, point)
            for number, point in self._local.items()
            if includes(point.ages, age) and machine in point.machines
        ]
        shared = self.version.point_for(age)
        return points[:1] + ([(None, shared)] if shared else [])

    def _check_ages(self, measured: Measurement, known: Known, age: float) -> None:
        """Each given age needs evidence, and so does the picture's if it is far from that."""
        doubts = {each: f"this patient is {round(each, 2):g}" for each in known.ages}
        if not doubts:
            doubts[age] = f"the film looks like those of {BANDS[AgeBand.of(age)]}"
        elif (
            measured.point is not None
            and ages.distance(AgeBand.of(age), measured.apparent_band) > 1
        ):
            looks = ages.age_of(None, measured.apparent_band, None)
            doubts[looks] = (
                f"whatever the record says, the film looks like those of {BANDS[AgeBand.of(looks)]}"
            )
        for years, doubt in doubts.items():
            if not self._points(years, known.machine):
                local = [
                    point.ages for point in self._local.values() if known.machine in point.machines
                ]
                covered = age_ranges([*self.version.scope.ages, *local])
                raise PopulationNotValidated(
                    f"The model is validated for ages {covered}, and {doubt}."
                )

    def _is_like_evidence(self, measured: Measurement, point: OperatingPoint, age: float) -> bool:
        if measured.point is None:
            return True
        own = [point.centre] if isinstance(point, LocalPoint) else self.version.scope.centres(age)
        detector = networks.detector(self._node)
        return any(centre and detector.is_near(measured.point, centre) for centre in own)


def warm_up(node: Node) -> None:
    """Load what the next prediction needs, if a version is served."""
    with node.transaction() as session:
        version = registry.served(session)
    if version:
        networks.classifier(node, version)
    if node.settings.scope_check:
        networks.detector(node)
