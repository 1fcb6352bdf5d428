"""Hospitals in one process, which train and validate as nodes do and meet the same gate."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.numpy

from app.core.blobs import digest_of
from app.hub import gate
from app.models.version import SHIPPED_ORIGIN, ModelVersion
from app.protocol.messages import CohortScores, Scores
from app.protocol.reports import Gate
from ml.evaluation.metrics import Tally
from ml.federated.simulation import Site
from ml.network import weights
from ml.network.se_resnet import Weights
from ml.patients import MIN_PATIENTS, Split
from ml.runtime import openvino
from ml.runtime.openvino import CompiledNetwork
from ml.scope import ood_detector
from ml.scope.age_bands import AgeBand
from ml.scope.populations import centre_of
from ml.training import collection
from ml.training.dataset import Dataset
from ml.training.examples import Example

BATCH_SIZE = 16


@dataclass(frozen=True, eq=False)
class Model:
    version: ModelVersion
    content: bytes

    def write(self, folder: Path) -> None:
        (folder / "weights.safetensors").write_bytes(self.content)
        (folder / "version.json").write_text(self.version.model_dump_json() + "\n")

    @functools.cached_property
    def classifier(self) -> CompiledNetwork:
        return _compiled(self.content, self.version.input_size)


@dataclass(frozen=True, eq=False)
class Hospital:
    name: str
    examples: list[Example]
    cache: Path
    ages: Mapping[str, float] = field(default_factory=dict)
    """By digest. A film with none is a young child's."""

    def site(self, size: int) -> Site:
        training = collection.of_split(self.examples, Split.TRAINING)
        return Site(Dataset(training, size, self.cache), BATCH_SIZE)

    @functools.cached_property
    def cohorts(self) -> dict[AgeBand, list[Example]]:
        """The held-back patients of each age band that has enough of them."""
        by_band = defaultdict[AgeBand, list[Example]](list)
        for example in collection.of_split(self.examples, Split.CALIBRATION, Split.VALIDATION):
            by_band[AgeBand.of(self.ages.get(example.digest, 3))].append(example)
        return {
            band: cohort
            for band, cohort in by_band.items()
            if len({example.person for example in cohort}) >= MIN_PATIENTS
        }

    def scores(self, candidate: CompiledNetwork, size: int, served: Model | None) -> Scores:
        def of(band: AgeBand) -> CohortScores:
            return CohortScores(
                candidate=self.tally(band, candidate, size),
                baseline=served and self.tally(band, served.classifier, served.version.input_size),
                centre=self._centres[band],
            )

        return Scores(cohorts={band: of(band) for band in self.cohorts})

    def tally(self, band: AgeBand, classifier: CompiledNetwork, size: int) -> Tally:
        dataset = Dataset(self.cohorts[band], size, self.cache)
        log_odds = [by_place.mean() for by_place in classifier.each(dataset.films())]
        return Tally.by_finding(log_odds, [example.label for example in dataset.examples])

    @functools.cached_property
    def _centres(self) -> dict[AgeBand, list[float]]:
        point, size = ood_detector.OodDetector().point, ood_detector.INPUT_SIZE
        return {
            band: centre_of(list(point.each(Dataset(cohort, size, self.cache).films())))
            for band, cohort in self.cohorts.items()
        }


def validate(
    aggregate: Weights, size: int, hospitals: list[Hospital], served: Model | None
) -> tuple[Model, gate.GateDecision]:
    """In fp16, so that what is validated is what would ship."""
    content = weights.to_bytes({name: each.half().numpy() for name, each in aggregate.items()})
    classifier = _compiled(content, size)
    scores = {hospital.name: hospital.scores(classifier, size, served) for hospital in hospitals}
    images = sum(len(hospital.site(size).dataset) for hospital in hospitals)
    turnout = gate.Turnout(scores, len(scores), images)
    decision = gate.judge(scores, served.version if served else None, turnout, Gate())
    version = ModelVersion(
        weights=digest_of(content),
        input_size=size,
        origin=f"{SHIPPED_ORIGIN} trained on the {' and '.join(scores)} sets",
        parent=None,
        calibration=decision.calibration,
        metrics=decision.results.validation,
        scope=decision.scope,
        operating_points=decision.points,
    )
    return Model(version, content), decision


def _compiled(content: bytes, size: int) -> CompiledNetwork:
    return openvino.classifier(safetensors.numpy.load(content), size, in_8_bits=True)
