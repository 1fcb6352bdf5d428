"""Train at five sites, of which one may be broken, and score the version that would be served.

    python scripts/broken_site.py KERMANY WORK clean swapped scaled

It runs in one process, through the nodes' own rounding, bounds, aggregation and gate. The score is
on all the held-back patients, with their true labels. It never opens the test split.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import hospitals
from hospitals import Hospital, Model
from ml.federated import aggregation, bounds, fedavg
from ml.federated.deltas import AGGREGATE_LEVELS, UPDATE_LEVELS, Delta
from ml.labels import Finding
from ml.network import initial_weights
from ml.network.se_resnet import Weights
from ml.scope.age_bands import AgeBand
from ml.training import collection, local_training
from ml.training.hardware import Hardware
from ml.training.plan import TrainingPlan, round_schedule

SITES, ROUNDS, SIZE = 5, 6, 96
PLAN = TrainingPlan(1, hospitals.BATCH_SIZE, 2e-4, frozen_stages=1)


@dataclass(frozen=True)
class Trial:
    trains_swapped: bool = False
    validates_swapped: bool = False
    factor: float = 1
    """What the last site's delta is multiplied by."""
    bounded: bool = True
    median: bool = False
    rounded: bool = True


TRIALS = {
    "clean": Trial(),
    "swapped": Trial(trains_swapped=True, validates_swapped=True),
    "swapped-in-training": Trial(trains_swapped=True),
    "swapped-in-training-median": Trial(trains_swapped=True, median=True),
    "scaled": Trial(factor=100),
    "scaled-unbounded": Trial(factor=100, bounded=False),
    "unrounded": Trial(rounded=False),
}


def swapped(hospital: Hospital) -> Hospital:
    other = {Finding.NORMAL: Finding.PNEUMONIA, Finding.PNEUMONIA: Finding.NORMAL}
    examples = [replace(example, label=other[example.label]) for example in hospital.examples]
    return replace(hospital, examples=examples)


def run(trial: Trial, members: list[Hospital], work: Path) -> tuple[Model | None, int]:
    """The version served at the end, and the round that made it."""
    *sound, last = members
    trainers = [*sound, swapped(last) if trial.trains_swapped else last]
    validators = trainers if trial.validates_swapped else members
    current, served, made_in = initial_weights.from_imagenet(0), None, 0
    carried: dict[int, Weights] = {}
    set_aside: set[str] = set()

    def update(number: int, hospital: Hospital, position: int) -> tuple[Weights, int, float]:
        schedule = round_schedule(position, ROUNDS)
        plan = replace(PLAN, seed=fedavg.training_seed(0, position, number), schedule=schedule)
        made = local_training.train(current, hospital.site(SIZE).dataset, plan, Hardware.best())
        error = carried.get(number, {})
        exact = {name: tensor + error.get(name, 0) for name, tensor in made.delta.items()}
        delta = Delta.rounded(exact, UPDATE_LEVELS)
        if trial.rounded:
            carried[number], exact = delta.error(exact), delta.values()
        factor = trial.factor if number == SITES else 1
        sent = {name: tensor * factor for name, tensor in exact.items()}
        return sent, made.examples, delta.norm() * factor

    for position in range(1, ROUNDS + 1):
        asked = [(n, each) for n, each in enumerate(trainers, 1) if each.name not in set_aside]
        deltas, examples, norms = zip(*(update(*site, position) for site in asked), strict=True)
        shares = bounds.shares(examples, norms, trial.bounded)
        step = aggregation.combine(zip(deltas, shares, strict=True), trial.median, work)
        step = Delta.rounded(step, AGGREGATE_LEVELS).values() if trial.rounded else step
        current = {name: tensor + step[name] for name, tensor in current.items()}

        candidate, verdict = hospitals.validate(current, SIZE, validators, served)
        set_aside = {site.site for site in verdict.results.by_site if site.labels_swapped}
        if verdict.objection is None:
            served, made_in = candidate, position
        lengths = " ".join(f"{norm:.2f}" for norm in norms)
        print(f"  round {position}, norms {lengths}: {verdict.objection or 'Served.'}", flush=True)
    return served, made_in


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("trials", nargs="+", choices=TRIALS)
    given = parser.parse_args()
    examples, cache = collection.read(given.kermany), given.work / "cache"
    shares = enumerate(collection.deal(examples, SITES), start=1)
    members = [Hospital(f"Site {number}", share, cache) for number, share in shares]
    everyone = Hospital("All", examples, cache)

    for name in given.trials:
        served, made_in = run(TRIALS[name], members, given.work)
        if served is None:
            print(f"{name}: no version is served", flush=True)
            continue
        tally = everyone.tally(AgeBand.YOUNG_CHILD, served.classifier, SIZE)
        metrics = tally.metrics(served.version.calibration.cut)
        figures = f"accuracy {metrics.accuracy:.2%}, AUC {metrics.auc:.4f}"
        print(f"{name}: round {made_in} is served; {figures}, {tally.images} images", flush=True)


if __name__ == "__main__":
    main()
