"""Train on a few films and then on them all, and watch the peak memory (Linux).

python -m benchmarks.training_memory KERMANY
"""

import argparse
import random
import resource
import tempfile
from pathlib import Path

from ml.network import initial_weights
from ml.training import collection, local_training
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware
from ml.training.plan import TrainingPlan

SIZE, FEW = 224, 320
PLAN = TrainingPlan(epochs=1, batch_size=16, learning_rate=2e-4, frozen_stages=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    examples = collection.read(parser.parse_args().kermany)
    start = initial_weights.from_scratch(0)
    with tempfile.TemporaryDirectory() as cache:
        for share in (random.Random(0).sample(examples, FEW), examples):
            local_training.train(start, Dataset(share, SIZE, Path(cache)), PLAN, Hardware.best())
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
            print(f"{peak} MB after an epoch of {len(share):,} films", flush=True)


if __name__ == "__main__":
    main()
