"""Train the shipped model, federated over two hospitals. It never opens a test split.

    python scripts/train_model.py KERMANY RSNA WORK                    # from ImageNet, for a GPU
    python scripts/train_model.py KERMANY RSNA WORK --start WEIGHTS    # from a version, for a CPU

Run it again to resume. It leaves WORK/weights.safetensors, for ship_model.py.
"""

import argparse
import sys
from pathlib import Path

import public_films
from ml.federated.simulation import Federation, Site
from ml.files import write_atomically
from ml.network import initial_weights, weights
from ml.patients import Split
from ml.training import collection
from ml.training.augmentation import Augmentation
from ml.training.dataset import Dataset
from ml.training.losses import Objective
from ml.training.plan import TrainingPlan

INPUT_SIZE = 224
AUGMENTATION = Augmentation(
    full_size=True,  # So that the map's cells lie where they do in serving.
    crop_side=(0.62, 1.0),
    shrunk=0.15,
    warp=0.03,
    tone=0.5,
    softened=0.2,
    covered=0.25,
)
FROM_IMAGENET = TrainingPlan(
    epochs=1,
    batch_size=32,
    learning_rate=4e-4,
    augmentation=AUGMENTATION,
    objective=Objective(smoothing=0.05, boxes=0.5, consistency=0.1),
    weight_decay=0.05,
    compiled=True,
)
FROM_A_VERSION = TrainingPlan(
    epochs=1,
    batch_size=16,
    learning_rate=2e-4,
    frozen_stages=1,
    augmentation=AUGMENTATION,
    objective=Objective(smoothing=0.05, boxes=0.5),
    weight_decay=0.05,
)
"""Short enough for a CPU."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("rsna", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--start", type=Path, help="A safetensors file to go on from.")
    parser.add_argument("--rounds", type=int, help="60 from ImageNet, and 12 from --start.")
    given = parser.parse_args()
    if given.start:
        plan, rounds, start = FROM_A_VERSION, 12, weights.from_bytes(given.start.read_bytes())
    else:
        plan, rounds, start = FROM_IMAGENET, 60, initial_weights.from_imagenet(FROM_IMAGENET.seed)

    children = public_films.kermany(given.kermany)
    adults = [film.example for film in public_films.rsna(given.rsna)]
    training = [collection.of_split(own, Split.TRAINING) for own in (children, adults)]
    cache = given.work / "cache"
    sites = [Site(Dataset(own, INPUT_SIZE, cache), plan.batch_size) for own in training]

    federation = Federation(sites, plan, given.rounds or rounds)
    trained, history = federation.run(start, given.work / "checkpoints", progress=show)
    print(f"\nThe last round's training loss was {history[-1]['training_loss']:.3f}.")
    in_fp16 = {name: tensor.half() for name, tensor in trained.items()}
    write_atomically(given.work / "weights.safetensors", weights.to_bytes(in_fp16))


def show(share: float) -> None:
    """With no progress bar from `app`, which a bare GPU machine cannot import."""
    if sys.stderr.isatty():
        print(f"\r{share:.1%}", end="", file=sys.stderr)


if __name__ == "__main__":
    main()
