"""Hospitals in one process, which train and validate as nodes do and meet the same gate."""

import functools
from dataclasses import dataclass
from pathlib import Path

from app.core.blobs import digest_of
from app.hub import gate
from app.models.version import ModelVersion
from app.protocol.messages import Ages, Scores
from app.protocol.reports import Gate
from ml.evaluation.metrics import Tally
from ml.evaluation.scoring import Scorer
from ml.federated.simulation import Site
from ml.network import weights
from ml.network.se_resnet import Weights
from ml.patients import Split
from ml.scope import ood_detector
from ml.training import collection
from ml.training.dataset import Dataset, Example
from ml.training.hardware import Hardware

BATCH_SIZE = 16


@dataclass(frozen=True, eq=False)
class Model:
    version: ModelVersion
    content: bytes

    @classmethod
    def read(cls, folder: Path) -> "Model":
        version = ModelVersion.model_validate_json((folder / "version.json").read_bytes())
        return cls(version, (folder / "weights.safetensors").read_bytes())

    def write(self, folder: Path) -> None:
        (folder / "weights.safetensors").write_bytes(self.content)
        (folder / "version.json").write_text(self.version.model_dump_json() + "\n")

    @functools.cached_property
    def scorer(self) -> Scorer:
        return Scorer(weights.from_bytes(self.content), Hardware.best())


@dataclass(frozen=True, eq=False)
class Hospital:
    name: str
    examples: list[Example]
    ages: tuple[int, int]
    cache: Path

    def dataset(self, size: int, *splits: Split) -> Dataset:
        return Dataset(collection.of_split(self.examples, *splits), size, self.cache)

    def site(self, size: int) -> Site:
        return Site(self.dataset(size, Split.TRAINING), BATCH_SIZE)

    def scores(self, candidate: Scorer, size: int, served: Model | None) -> Scores:
        return Scores(
            calibration=self._tally(candidate, size, Split.CALIBRATION),
            candidate=self._tally(candidate, size, Split.VALIDATION),
            baseline=served
            and self._tally(served.scorer, served.version.input_size, Split.VALIDATION),
            centre=self._centre,
            ages=Ages(youngest=self.ages[0], oldest=self.ages[1]),
        )

    def _tally(self, scorer: Scorer, size: int, split: Split) -> Tally:
        dataset = self.dataset(size, split)
        return Tally.of(scorer.dataset_log_odds(dataset), dataset.targets)

    @functools.cached_property
    def _centre(self) -> list[float]:
        held_back = self.dataset(ood_detector.INPUT_SIZE, Split.CALIBRATION, Split.VALIDATION)
        return ood_detector.OodDetector().centre(held_back.films())


def childrens_hospitals(kermany: Path, cache: Path) -> list[Hospital]:
    shares = zip("ABC", collection.deal(collection.read(kermany), 3), strict=True)
    ages = ood_detector.REFERENCE_AGES["children"]
    return [Hospital(f"Kermany {letter}", share, ages, cache) for letter, share in shares]


def validate(
    aggregate: Weights, size: int, hospitals: list[Hospital], served: Model | None
) -> tuple[Model, gate.GateDecision]:
    """In fp16, so that what is validated is what would ship."""
    content = weights.to_bytes({name: tensor.half() for name, tensor in aggregate.items()})
    scorer = Scorer(weights.from_bytes(content), Hardware.best())
    scores = {hospital.name: hospital.scores(scorer, size, served) for hospital in hospitals}
    references = ood_detector.reference_populations()
    images = sum(len(hospital.site(size).dataset) for hospital in hospitals)
    turnout = gate.Turnout(scores, len(scores), images)
    before = served.version if served else None
    verdict = gate.judge(scores, before, references, turnout, Gate())
    version = ModelVersion(
        weights=digest_of(content),
        input_size=size,
        origin="Shipped: trained on the Kermany set",
        parent=None,
        calibration=verdict.calibration,
        metrics=verdict.results.validation,
        scope=verdict.scope,
    )
    return Model(version, content), verdict
