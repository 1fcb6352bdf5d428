"""Fit the shipped out-of-distribution detector on public films of children and of adults.

    python scripts/fit_ood_detector.py KERMANY NIH

Only training patients are used, which leaves the others for checking the result. Refitting moves
every point, and so voids every stored scope.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

import public_films
from ml.imaging.decoding import decode, network_input
from ml.network import weights
from ml.network.initial_weights import IMAGENET_MODEL
from ml.network.se_resnet import SEResNet18, standardise
from ml.patients import Split
from ml.scope import ood_detector
from ml.training import collection
from ml.training.dataset import Example

SHRINKAGE = 0.05
"""Toward a round spread, since there are few adult films for 1,024 dimensions."""
SPOILERS: dict[str, Callable[[Tensor], Tensor]] = {
    "turned_left": lambda films: films.rot90(1, (2, 3)),
    "turned_right": lambda films: films.rot90(3, (2, 3)),
    "upside_down": lambda films: films.rot90(2, (2, 3)),
    "negative": lambda films: 1 - films,
}


class Features(nn.Module):
    """ResNet-18's first three stages, pooled by quadrant so that the layout counts too."""

    def __init__(self) -> None:
        super().__init__()
        resnet = SEResNet18(norm_layer=nn.BatchNorm2d, se_layer=nn.Identity)
        self.conv1, self.bn1, self.pool = resnet.conv1, resnet.bn1, resnet.pool
        self.layer1, self.layer2, self.layer3 = resnet.layer1, resnet.layer2, resnet.layer3
        self.eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def forward(self, images: Tensor) -> Tensor:
        features = self.pool(self.bn1(self.conv1(standardise(images))).relu_())
        features = self.layer3(self.layer2(self.layer1(features)))
        return functional.adaptive_avg_pool2d(features, 2).flatten(1)


def training_films(examples: list[Example]) -> Tensor:
    chosen = (example.path for example in collection.of_split(examples, Split.TRAINING))
    pixels = [network_input(decode(file.read_bytes()), ood_detector.INPUT_SIZE) for file in chosen]
    return torch.from_numpy(np.stack(pixels))[:, None] / 255


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("nih", type=Path)
    given = parser.parse_args()
    children = training_films(collection.read(given.kermany))
    adults = training_films(public_films.adults(given.nih))

    extractor = Features()
    imagenet = timm.create_model(IMAGENET_MODEL, pretrained=True, in_chans=1).state_dict()
    # Rounded to fp16 before the fit, so that the fit describes the weights as they ship.
    tensors = {name: imagenet[name].half() for name in extractor.state_dict()}
    extractor.load_state_dict(tensors)

    mixed = torch.cat([children[::20], adults[::3]])
    groups = {"children": children, "adults": adults}
    groups |= {name: spoil(mixed) for name, spoil in SPOILERS.items()}
    features = {
        name: torch.cat([extractor(batch) for batch in torch.split(films, 16)]).double()
        for name, films in groups.items()
    }
    spread = (features["children"].T.cov() + features["adults"].T.cov()) / 2
    spread = spread.lerp(spread.diag().mean() * torch.eye(len(spread)).double(), SHRINKAGE)
    variances, axes = torch.linalg.eigh(spread)
    tensors["whitening"] = (axes / variances.sqrt()).half()
    for name, values in features.items():
        tensors[f"centre.{name}"] = values.mean(dim=0).float() @ tensors["whitening"].float()
        tensors[f"images.{name}"] = torch.tensor(len(values))
    target = Path(__file__).parents[1] / "ml" / "shipped" / "ood_detector.safetensors"
    target.write_bytes(weights.to_bytes(tensors))


if __name__ == "__main__":
    main()
