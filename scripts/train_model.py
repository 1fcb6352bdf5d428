"""Train the shipped model, federated over three equal sites. It never opens the test split.

    python scripts/train_model.py KERMANY WORK

Run it again to resume. It leaves the candidate in WORK, for ship_model.py.
"""

import argparse
import sys
from pathlib import Path

import hospitals
from app.cli.terminal import progress_bar
from ml.federated.simulation import Federation
from ml.network import initial_weights
from ml.training.local_training import TrainingPlan

SEED = 0
RUNS = [
    # Smaller images teach most of it, at half the cost.
    (160, 16, TrainingPlan(1, hospitals.BATCH_SIZE, 2e-4, seed=SEED)),
    (224, 9, TrainingPlan(1, hospitals.BATCH_SIZE, 1e-4, seed=SEED + 1, frozen_stages=1)),
]
"""Input size, rounds and plan. The second run goes on from the first."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    members = hospitals.childrens_hospitals(given.kermany, given.work / "cache")

    weights = initial_weights.from_imagenet(SEED)
    for size, rounds, plan in RUNS:
        federation = Federation([member.site(size) for member in members], plan, rounds)
        with progress_bar(f"{rounds} rounds at {size} px") as progress:
            weights, _ = federation.run(weights, given.work / "checkpoints", progress=progress)

    candidate, verdict = hospitals.validate(weights, size, members, served=None)
    print(verdict.results.validation, verdict.calibration, sep="\n")
    if verdict.objection:
        sys.exit(f"The gate held it back. {verdict.objection}")
    candidate.write(given.work)


if __name__ == "__main__":
    main()
