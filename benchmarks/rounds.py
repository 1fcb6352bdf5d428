"""A round's cost against Flower's, with three sites: its time, or the bytes that it moves.

python -m benchmarks.rounds time|bytes KERMANY [--unmasked]

Our masked rounds meet Flower's SecAgg+, and our unmasked ones its FedAvg.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from benchmarks.peers.flower_deployment import flower
from benchmarks.rig.federations import federation
from ml.patients import MIN_PATIENTS, Split
from ml.training import collection
from ml.training.examples import Example

SITES = 3


def shares(kermany: Path, training: int) -> list[list[Example]]:
    """One film a patient, and as few held-back patients as a site may have."""
    films = list({each.patient: each for each in collection.read(kermany)}.values())
    random.Random(0).shuffle(films)
    sizes = dict.fromkeys(Split, MIN_PATIENTS) | {Split.TRAINING: training}
    return [
        [each for split in Split for each in collection.of_split(hand, split)[: sizes[split]]]
        for hand in collection.deal(films, SITES)
    ]


def time_rounds(kermany: Path, folder: Path, masked: bool) -> None:
    """Ours still train a step and score 20 films at 64 px, and that time is not subtracted."""
    with federation(folder / "ours", shares(kermany, MIN_PATIENTS), counted=False) as ours:
        reports = ours.run(rounds=9, patience=9, input_size=64, frozen_stages=0, masked=masked)
    seconds = [
        (each.ended_at - each.opened_at).total_seconds() for each in reports if each.ended_at
    ]
    mine = statistics.median(seconds[1:])
    print(f"pneumofed: {mine:.2f} s a round ({min(seconds[1:]):.2f} to {max(seconds[1:]):.2f})")
    with flower(folder / "flower", SITES, counted=False) as peer:
        for validate, stages in ((True, "training and validating"), (False, "only training")):
            theirs = statistics.median(peer.run(3, validate, masked)[1:])
            print(f"Flower, {stages}: {theirs:.1f} s, ratio {mine / theirs:.3f}", flush=True)


def count_bytes(kermany: Path, folder: Path, masked: bool) -> None:
    """All the traffic of a run from the shipped weights, which our sites hold already.

    Flower does not validate here, which would add a download.
    """
    rounds = 2
    with federation(folder / "ours", shares(kermany, 160), counted=True) as ours:
        ours.counter.take()
        ours.run(rounds=rounds, frozen_stages=0, masked=masked)
        mine = [total / rounds / (SITES - 1) for total in ours.counter.take()]
    with flower(folder / "flower", SITES, counted=True) as peer:
        peer.run(rounds, validate=False, masked=masked)
        theirs = [total / rounds / SITES for total in peer.counter.take()]
    for way, a, b in zip(("up", "down"), mine, theirs, strict=True):
        print(f"{way}: {a:.2f} MB a site and round against {b:.1f}, ratio 1/{b / a:.1f}")


def main() -> None:
    measures = {"time": time_rounds, "bytes": count_bytes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("--unmasked", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[given.measure](given.kermany, Path(scratch), not given.unmasked)


if __name__ == "__main__":
    main()
