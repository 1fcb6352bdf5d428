"""Train three sites with differential privacy from ImageNet weights, at several budgets.

    python scripts/private_training.py KERMANY WORK [--test]

It runs one round in one process, through the nodes' own DP-SGD, grid and gate. The noise is never
the same twice, so each budget is run several times. Only `--test` opens the test split.
"""

import argparse
import statistics
from pathlib import Path

import hospitals
from app.protocol.recipe import ALL_STAGES
from hospitals import Hospital
from ml.evaluation.metrics import Tally
from ml.federated.grid import Grid, stated_norm
from ml.network import initial_weights
from ml.network.layout import trained_names
from ml.network.se_resnet import Weights
from ml.network.tensors import as_arrays, as_tensors
from ml.privacy import accounting, dp_sgd
from ml.privacy.dp_sgd import Patients
from ml.scope.age_bands import AgeBand
from ml.training import collection
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware

SITES, SIZE, BUDGETS, DRAWS = 3, 224, (1, 2, 4, 8), 10


def one_round(start: Weights, sites: list[tuple[Patients, float]], epsilon: float) -> Weights:
    mechanism = accounting.calibrated(epsilon, rounds=1)
    updates = [dp_sgd.update_of(patients, unit, mechanism) for patients, unit in sites]
    deltas = [as_arrays(each.delta) for each in updates]
    counts, norms = [each.examples for each in updates], [stated_norm(each) for each in deltas]
    grid = Grid(trained_names(ALL_STAGES), counts, norms)
    first, *others = (grid.integers(at, delta)[0] for at, delta in enumerate(deltas))
    step = grid.mean(sum(others, first))
    assert step
    return {name: start[name] + moved for name, moved in as_tensors(step).items()}


def tally(trained: Weights, films: Patients, unit: float) -> Tally:
    logits = unit * films.features @ trained["fc.weight"].T + trained["fc.bias"]
    return Tally.of(logits[:, 1] - logits[:, 0], films.targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--test", action="store_true")
    given = parser.parse_args()
    examples, cache = collection.read(given.kermany), given.work / "cache"
    shares = enumerate(collection.deal(examples, SITES), start=1)
    members = [Hospital(f"Site {number}", share, cache) for number, share in shares]
    start, hardware = initial_weights.from_imagenet(0), Hardware.best()
    sites = [dp_sgd.describe(start, each.site(SIZE).dataset, hardware) for each in members]
    held_back = Hospital("All", examples, cache).cohorts[AgeBand.YOUNG_CHILD]
    validation = dp_sgd.describe(start, Dataset(held_back, SIZE, cache), hardware)

    for epsilon in BUDGETS:
        draws = [one_round(start, sites, epsilon) for _ in range(DRAWS)]
        aucs = [tally(each, *validation).metrics(cut=0).auc or 0 for each in draws]
        spread = f"{statistics.median(aucs):.4f} ({min(aucs):.4f} to {max(aucs):.4f})"
        model, verdict = hospitals.validate(draws[0], SIZE, members, served=None)
        print(f"ε = {epsilon}: held-back AUC {spread}. First draw: {verdict.objection or 'served'}")
        if given.test:
            test = Dataset(collection.read(given.kermany, held_out=True), SIZE, cache)
            log_odds = [by_place.mean() for by_place in model.classifier.each(test.films())]
            m = Tally.of(log_odds, test.targets).metrics(model.version.calibration.cut)
            rates = f"sensitivity {m.recall:.1%}, specificity {m.specificity:.1%}"
            print(f"  test: AUC {m.auc:.4f}, accuracy {m.accuracy:.1%}, {rates}", flush=True)


if __name__ == "__main__":
    main()
