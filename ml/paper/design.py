"""Which runs there are, and at what scale."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ml.labels import Finding
from ml.paper.architectures import ALEXNET, BN, GN, RESNET, VGG
from ml.training import collection
from ml.training.examples import Example


@dataclass(frozen=True)
class Preset:
    """Every run starts from scratch, and passes over its data `rounds` times `epochs` times."""

    input_size: int
    rounds: int
    epochs: int
    optimizer: Literal["sgd", "adamw"]
    learning_rate: float


PRESETS = {
    "paper": Preset(224, rounds=20, epochs=10, optimizer="sgd", learning_rate=0.01),
    # 64 px is about the smallest input that AlexNet can take.
    "long": Preset(64, rounds=20, epochs=10, optimizer="sgd", learning_rate=0.01),
    # AdamW, since so few passes of SGD would compare networks that have hardly begun to learn.
    "quick": Preset(64, rounds=4, epochs=1, optimizer="adamw", learning_rate=3e-4),
}

HOSPITALS = "ABC"
BATCH_SIZES = (4, 8, 16, 32)
USUAL_BATCH = 32
UNLIKE_BATCHES = (4, 16, 32)
UNLIKE_SHARES = {Finding.NORMAL: (1, 2, 7), Finding.PNEUMONIA: (5, 4, 1)}
"""The tenths of each class's patients that go to each of the unlike hospitals."""


@dataclass(frozen=True)
class Run:
    network: str
    data: Literal["pooled", "federated", "unlike", "alone"] = "pooled"
    batch_size: int = USUAL_BATCH
    hospital: str = ""
    """Which one trains, where it does so alone."""

    @property
    def name(self) -> str:
        how = {
            "pooled": f"pooled, batch {self.batch_size}",
            "federated": "federated",
            "unlike": "federated over unlike sites",
            "alone": f"hospital {self.hospital} alone",
        }
        return f"{self.network}, {how[self.data]}"

    def sites(self, examples: list[Example]) -> list[tuple[list[Example], int]]:
        """Each site's examples and batch size."""
        if self.data == "pooled":
            return [(examples, self.batch_size)]
        if self.data == "unlike":
            return list(zip(_deal_unevenly(examples), UNLIKE_BATCHES, strict=True))
        equal = [(hand, self.batch_size) for hand in collection.deal(examples, len(HOSPITALS))]
        return equal if self.data == "federated" else [equal[HOSPITALS.index(self.hospital)]]


def _deal_unevenly(examples: list[Example]) -> list[list[Example]]:
    hands: list[list[Example]] = [[] for _ in HOSPITALS]
    # A patient with films of both classes still goes to one hospital.
    label_of = {example.person: example.label for example in examples}
    for label, shares in UNLIKE_SHARES.items():
        tenths = iter(collection.deal((e for e in examples if label_of[e.person] == label), 10))
        for hand, share in zip(hands, shares, strict=True):
            for _ in range(share):
                hand += next(tenths)
    return hands


FEDERATED = Run(GN, "federated")
BY_BATCH = [Run(network, batch_size=size) for network in (BN, GN) for size in BATCH_SIZES]
CENTRAL = [Run(network) for network in (ALEXNET, VGG, RESNET, BN)]
ALONE = [Run(GN, "alone", hospital=letter) for letter in HOSPITALS]
UNLIKE = [Run(BN, "unlike"), Run(GN, "unlike")]
EXPERIMENTS = {
    "headline": [FEDERATED, Run(BN)],
    "central": [FEDERATED, *CENTRAL],
    "norm": [Run(BN), Run(GN)],
    "batch": BY_BATCH,
    "alone": [FEDERATED, *ALONE, Run(GN)],
    "unlike": UNLIKE,
}


def runs_of(experiments: Iterable[str]) -> list[Run]:
    """A run that several experiments need comes once."""
    return list(dict.fromkeys(run for name in experiments for run in EXPERIMENTS[name]))
