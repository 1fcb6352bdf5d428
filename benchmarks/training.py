"""Local training at 224 px against the usual loop, in images a second.

python -m benchmarks.training KERMANY

Both train every layer of the same network with AdamW, in batches of 16, on crops of 196 px.
The usual loop decodes each epoch, with or without workers. Ours decodes once, into its cache.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.rig import servers
from ml.network import initial_weights
from ml.network.se_resnet import SEResNet18
from ml.training import collection, local_training
from ml.training.augmentation import crop_pixels
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware
from ml.training.plan import TrainingPlan

SIZE, IMAGES, LAPS = 224, 320, 3
PLAN = TrainingPlan(epochs=1, batch_size=16, learning_rate=2e-4)


def usual_epoch(folder: Path, workers: int) -> Callable[[], object]:
    transform = transforms.Compose(
        [
            transforms.Grayscale(),
            transforms.RandomRotation(12),
            transforms.RandomResizedCrop(crop_pixels(SIZE), scale=(0.4, 1)),
            transforms.ColorJitter(brightness=0.3, contrast=0.3),
            transforms.ToTensor(),
            transforms.Normalize([0.5], [0.25]),
        ]
    )
    device = Hardware.best().device
    loader = DataLoader(
        ImageFolder(folder, transform),
        PLAN.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    network = SEResNet18().to(device).train()
    optimizer = torch.optim.AdamW(network.parameters(), PLAN.learning_rate)

    def epoch() -> float:
        for images, targets in loader:
            optimizer.zero_grad()
            loss = functional.cross_entropy(network(images.to(device)), targets.to(device))
            torch.autograd.backward(loss)
            optimizer.step()
        return loss.item()

    return epoch


def rate(epoch: Callable[[], object]) -> float:
    began = time.perf_counter()
    epoch()
    return IMAGES / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    examples = random.Random(0).sample(collection.read(parser.parse_args().kermany), IMAGES)
    start, hardware = initial_weights.from_scratch(0), Hardware.best()
    with tempfile.TemporaryDirectory() as scratch:
        folder = servers.link_share([each.path for each in examples], Path(scratch, "films"))
        dataset = Dataset(examples, SIZE, Path(scratch, "cache"))
        frozen = replace(PLAN, frozen_stages=1)
        usual = max((usual_epoch(folder, workers) for workers in (0, 2)), key=rate)
        epochs = {
            "the usual loop": usual,
            "pneumofed": lambda: local_training.train(start, dataset, PLAN, hardware),
            "pneumofed, first stage frozen": lambda: local_training.train(
                start, dataset, frozen, hardware
            ),
        }
        print(f"The first epoch, which fills the cache: {rate(epochs['pneumofed']):.1f} images/s")
        laps = [{name: rate(epoch) for name, epoch in epochs.items()} for _ in range(LAPS)]
    for name in epochs:
        ratio = statistics.median(lap[name] / lap["the usual loop"] for lap in laps)
        speed = statistics.median(lap[name] for lap in laps)
        print(f"{name}: {speed:.1f} images/s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
