"""This processor's matrix-multiply limit, and the films a second that it would allow.

python -m benchmarks.limits
"""

import time
from collections.abc import Callable

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ml.network.se_resnet import SEResNet18
from ml.scope import ood_detector
from ml.training.augmentation import crop_pixels

SIZE, SIDE = 224, 2048


def limit(dtype: torch.dtype) -> float:
    """Operations a second in large products on all cores, at best."""
    a, b = (torch.ones(SIDE, SIDE, dtype=dtype) for _ in "ab")
    multiply = torch._int_mm if dtype == torch.int8 else torch.mm

    def seconds() -> float:
        began = time.perf_counter()
        multiply(a, b)
        return time.perf_counter() - began

    return 2 * SIDE**3 / min(seconds() for _ in range(20))


def operations(work: Callable[[], object]) -> float:
    with FlopCounterMode(display=False) as counter:
        work()
    return float(counter.get_total_flops())


def main() -> None:
    network = SEResNet18()
    features = nn.Sequential(
        network.conv1, network.pool, network.layer1, network.layer2, network.layer3
    )
    film, small, crop = (
        torch.rand(1, 1, n, n) for n in (SIZE, ood_detector.INPUT_SIZE, crop_pixels(SIZE))
    )
    serving = operations(lambda: (network(film), features(small)))
    training = operations(lambda: network(crop).sum().backward())
    print(
        f"A film takes {serving / 1e9:.1f} G operations to serve, {training / 1e9:.1f} to train on"
    )
    for dtype in (torch.float32, torch.bfloat16, torch.int8):
        most = limit(dtype)
        trained = f" or {most / training:.0f} trained on" if dtype.is_floating_point else ""
        print(
            f"{dtype}: {most / 1e9:.0f} G operations/s: {most / serving:.0f} films served{trained}"
        )


if __name__ == "__main__":
    main()
