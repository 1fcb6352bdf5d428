"""Training and scoring the runs. Whatever has finished is kept, and not done again."""

import hashlib
import json
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from ml.evaluation.intervals import Case
from ml.evaluation.metrics import Tally, sigmoid
from ml.evaluation.scoring import Scorer
from ml.federated.simulation import Federation, Record, Site
from ml.files import write_atomically
from ml.labels import Finding, Label
from ml.network import initial_weights
from ml.network.se_resnet import Weights
from ml.paper.architectures import architecture
from ml.paper.design import Preset, Run
from ml.patients import Split
from ml.progress import Progress
from ml.refusals import RefusedImage
from ml.training import collection
from ml.training.dataset import Dataset
from ml.training.examples import Example
from ml.training.hardware import Hardware, survey
from ml.training.plan import TrainingPlan

MIN_PATIENTS = {"training": 10, "validation": 1, "test": 1}
"""Of each class. Ten can be dealt in tenths."""


class UnusableData(Exception):
    """The message names the cause."""


class Diverged(Exception):
    """The message names the run."""


@dataclass(frozen=True)
class Result:
    history: list[Record]
    """By round: `training_loss`, `validation_loss`, `validation_accuracy` and `seconds`."""
    cases: list[Case]
    """The last round's answers on the test split."""
    trained_on: str


class Laboratory:
    def __init__(self, data: Path, out: Path, preset: Preset, seed: int) -> None:
        self.preset, self.seed, self._out = preset, seed, out
        development = collection.read(data)
        self.training = self._dataset(collection.of_split(development, Split.TRAINING))
        self.validation = self._dataset(collection.of_split(development, Split.VALIDATION))
        self.test = self._dataset(collection.read(data, held_out=True))
        self._splits = {"training": self.training, "validation": self.validation, "test": self.test}
        for name, dataset in self._splits.items():
            for label in Label:
                own = (each for each in dataset.examples if each.label.target == label.target)
                patients = len({each.person for each in own})
                if patients < MIN_PATIENTS[name]:
                    raise UnusableData(
                        f"{data} has {patients} {label} {name} patients, and the experiments need "
                        f"{MIN_PATIENTS[name]}. Name the folder that holds both train and test."
                    )

    def decode(self, progress: Progress) -> None:
        """Meet any bad file now, rather than hours into the runs."""
        work = [(each, example) for each in self._splits.values() for example in each.examples]
        for done, (dataset, example) in enumerate(work):
            progress(done / len(work))
            try:
                dataset.pixels(example)
            except RefusedImage as refusal:
                raise UnusableData(f"{example.path}: {refusal}") from None

    def result(self, run: Run, progress: Progress) -> Result:
        settings = [run, self.preset, self.seed, *map(Dataset.fingerprint, self._splits.values())]
        folder = self._out / "runs" / hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
        kept, checkpoints = folder / "result.json", folder / "checkpoints"
        if not kept.exists():
            result = {"run": run.name, **asdict(self._carry_out(run, checkpoints, progress))}
            write_atomically(kept, json.dumps(result).encode())
        shutil.rmtree(checkpoints, ignore_errors=True)
        stored = json.loads(kept.read_bytes())
        cases = [Case(**case) for case in stored["cases"]]
        return Result(stored["history"], cases, stored["trained_on"])

    def _carry_out(self, run: Run, checkpoints: Path, progress: Progress) -> Result:
        preset = self.preset
        network = architecture(run.network, preset.input_size)
        times = [time.perf_counter()]

        def log_odds(weights: Weights, dataset: Dataset) -> list[float]:
            scores = Scorer(weights, Hardware.best(), network).dataset_log_odds(dataset)
            if not scores.isfinite().all():
                raise Diverged(f"{run.name} has diverged. Try another --seed.")
            return scores.tolist()

        def observe(weights: Weights) -> Record:
            tally = Tally.of(log_odds(weights, self.validation), self.validation.targets)
            metrics = tally.metrics(cut=0)
            times.append(time.perf_counter())
            return {
                "validation_loss": metrics.loss,
                "validation_accuracy": metrics.accuracy,
                "seconds": times[-1] - times[-2],
            }

        plan = TrainingPlan(
            epochs=preset.epochs,
            batch_size=run.batch_size,
            learning_rate=preset.learning_rate,
            optimizer=preset.optimizer,
            seed=self.seed,
            architecture=network,
        )
        sites = [Site(self._dataset(own), size) for own, size in run.sites(self.training.examples)]
        start = initial_weights.from_scratch(self.seed, network)
        federation = Federation(sites, plan, preset.rounds)
        weights, history = federation.run(start, checkpoints, observe, progress)
        answers = zip(self.test.examples, sigmoid(log_odds(weights, self.test)), strict=True)
        cases = [Case(each.person, each.label == Finding.PNEUMONIA, p) for each, p in answers]
        return Result(history, cases, survey().trains_on)

    def _dataset(self, examples: list[Example]) -> Dataset:
        return Dataset(examples, self.preset.input_size, self._out / "cache")
