"""Train the shipped model, federated over two hospitals. It never opens a test split.

    python scripts/train_model.py KERMANY RSNA WORK

It starts from ImageNet weights, and running it again resumes. It leaves WORK/weights.safetensors,
for ship_model.py.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import public_films
from app.cli.terminal import progress_bar
from ml.federated.simulation import Federation, Site
from ml.files import write_atomically
from ml.network import initial_weights, weights
from ml.network.se_resnet import Weights
from ml.network.tensors import as_arrays
from ml.patients import Split
from ml.training import collection
from ml.training.augmentation import Augmentation
from ml.training.dataset import Dataset
from ml.training.losses import Objective
from ml.training.plan import TrainingPlan

INPUT_SIZE = 224
BATCH_SIZES = 96, 32
"""At Kermany and at RSNA. Adults are the harder task, so their site takes more steps."""
CHANGES = Augmentation(
    crop_side=(0.72, 1), degrees=8, gamma=1.7, shrunk=0.1, warp=0.015, tone=0.4, softened=0.1
)
LEARNING = TrainingPlan(
    epochs=1,
    batch_size=max(BATCH_SIZES),
    learning_rate=6e-4,
    augmentation=CHANGES,
    objective=Objective(smoothing=0.05, boxes=1, other_findings=0.25),
)
ALIGNING = replace(
    LEARNING, learning_rate=1.5e-4, frozen_stages=2, augmentation=replace(CHANGES, full_size=True)
)
"""Training crops are smaller than served films, which shifts the heat map. This moves it back."""
STAGES = (LEARNING, 40), (ALIGNING, 3), (replace(ALIGNING, learning_rate=3e-4, seed=1), 2)
"""Each with its rounds."""


def train(
    plan: TrainingPlan, rounds: int, start: Weights, sites: list[Site], work: Path
) -> Weights:
    with progress_bar("Training") as progress:
        trained, _ = Federation(sites, plan, rounds).run(start, work, progress=progress)
    return {name: tensor.half().float() for name, tensor in trained.items()}


def sites_of(kermany: Path, rsna: Path, cache: Path) -> list[Site]:
    hospitals = public_films.kermany(kermany), [film.example for film in public_films.rsna(rsna)]
    return [
        Site(Dataset(collection.of_split(own, Split.TRAINING), INPUT_SIZE, cache), batch_size)
        for own, batch_size in zip(hospitals, BATCH_SIZES, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kermany", "rsna", "work"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    sites = sites_of(given.kermany, given.rsna, given.work / "cache")
    trained = initial_weights.from_imagenet(LEARNING.seed)
    for plan, rounds in STAGES:
        trained = train(plan, rounds, trained, sites, given.work / "checkpoints")
    in_fp16 = {name: tensor.half() for name, tensor in trained.items()}
    write_atomically(given.work / "weights.safetensors", weights.to_bytes(as_arrays(in_fp16)))


if __name__ == "__main__":
    main()
