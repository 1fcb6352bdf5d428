"""Train at five sites, of which one may be broken, and score the version that would be served.

    python scripts/broken_site.py KERMANY WORK clean swapped scaled

It runs in one process, through the nodes' own rounding, bounds, aggregation and gate. The score is
on all the held-back patients, with their true labels. It never opens the test split.
"""

import argparse
import random
from dataclasses import dataclass, replace
from pathlib import Path

import hospitals
from hospitals import Hospital, Model
from ml.federated import aggregation, bounds, fedavg
from ml.federated.deltas import AGGREGATE_LEVELS, UPDATE_LEVELS, Delta
from ml.federated.grid import Grid, length_of, stated_norm
from ml.labels import Finding
from ml.network import initial_weights
from ml.network.layout import Arrays, trained_names
from ml.network.tensors import as_arrays, as_tensors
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
    masked: bool = False
    hides_it: bool = False
    """Whether it states the norm that its delta had before."""
    garbage: bool = False


@dataclass(frozen=True)
class Update:
    delta: Arrays
    examples: int


TRIALS = {
    "clean": Trial(),
    "swapped": Trial(trains_swapped=True, validates_swapped=True),
    "swapped-in-training": Trial(trains_swapped=True),
    "swapped-in-training-median": Trial(trains_swapped=True, median=True),
    "scaled": Trial(factor=100),
    "scaled-unbounded": Trial(factor=100, bounded=False),
    "unrounded": Trial(rounded=False),
    "masked": Trial(masked=True),
    "masked-scaled": Trial(masked=True, factor=100),
    "masked-scaled-hidden": Trial(masked=True, factor=100, hides_it=True),
    "masked-garbage": Trial(masked=True, garbage=True),
}


def swapped(hospital: Hospital) -> Hospital:
    other = {Finding.NORMAL: Finding.PNEUMONIA, Finding.PNEUMONIA: Finding.NORMAL}
    examples = [replace(example, label=other[example.label]) for example in hospital.examples]
    return replace(hospital, examples=examples)


def scaled(trial: Trial, number: int, delta: Arrays) -> Arrays:
    return {name: t * (trial.factor if number == SITES else 1) for name, t in delta.items()}


def readable_mean(
    trial: Trial, updates: dict[int, Update], carried: dict[int, Arrays], work: Path
) -> Arrays | None:
    sent = []
    for number, update in updates.items():
        delta = Delta.rounded(update.delta, UPDATE_LEVELS)
        if trial.rounded:
            carried[number] = delta.error(update.delta)
        sent.append(scaled(trial, number, delta.values() if trial.rounded else update.delta))
    norms = [length_of([*each.values()]) for each in sent]
    shares = bounds.shares([each.examples for each in updates.values()], norms, trial.bounded)
    return aggregation.combine(zip(sent, shares, strict=True), trial.median, work)


def masked_mean(
    trial: Trial, updates: dict[int, Update], carried: dict[int, Arrays], _work: Path
) -> Arrays | None:
    """Masks cancel exactly, so the grid is all that differs."""
    sent = {number: scaled(trial, number, each.delta) for number, each in updates.items()}
    norms = [stated_norm(updates[n].delta if trial.hides_it else sent[n]) for n in sent]
    counts = [each.examples for each in updates.values()]
    grid = Grid(trained_names(PLAN.frozen_stages), counts, norms)
    terms, errors = zip(*(grid.integers(*site) for site in enumerate(sent.values())), strict=True)
    total = sum(terms[1:], terms[0])
    if trial.garbage and SITES in sent:
        total += grid.unpack(random.randbytes(grid.packed_bytes))
    if (mean := grid.mean(total)) is not None:
        carried |= {
            n: error
            for n, error in zip(sent, errors, strict=True)
            if n < SITES or trial.factor == 1
        }
    return mean


def run(trial: Trial, members: list[Hospital], work: Path) -> tuple[Model | None, int]:
    """The version served at the end, and the round that made it."""
    *sound, last = members
    trainers = [*sound, swapped(last) if trial.trains_swapped else last]
    validators = trainers if trial.validates_swapped else members
    current, served, made_in = initial_weights.from_imagenet(0), None, 0
    carried: dict[int, Arrays] = {}
    set_aside: set[str] = set()

    def update(number: int, hospital: Hospital, position: int) -> Update:
        schedule = round_schedule(position, ROUNDS)
        plan = replace(PLAN, seed=fedavg.training_seed(0, position, number), schedule=schedule)
        made = local_training.train(current, hospital.site(SIZE).dataset, plan, Hardware.best())
        error = carried.get(number, {})
        return Update(
            {name: t + error.get(name, 0) for name, t in as_arrays(made.delta).items()},
            made.examples,
        )

    for position in range(1, ROUNDS + 1):
        asked = [(n, each) for n, each in enumerate(trainers, 1) if each.name not in set_aside]
        updates = {number: update(number, each, position) for number, each in asked}
        combined = masked_mean if trial.masked else readable_mean
        if (step := combined(trial, updates, carried, work)) is None:
            print(
                f"  round {position}: the sum is garbage, so site {SITES} is left out", flush=True
            )
            trainers = sound  # A hub finds that site by leaving out one after another.
            del updates[SITES]
            step = combined(trial, updates, carried, work)
        assert step
        step = Delta.rounded(step, AGGREGATE_LEVELS).values() if trial.rounded else step
        current = {name: current[name] + moved for name, moved in as_tensors(step).items()}

        candidate, verdict = hospitals.validate(current, SIZE, validators, served)
        set_aside = {site.site for site in verdict.results.by_site if site.labels_swapped}
        if verdict.objection is None:
            served, made_in = candidate, position
        print(f"  round {position}: {verdict.objection or 'Served.'}", flush=True)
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
