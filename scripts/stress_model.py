"""Score weights on both sources' held-back patients, under changes like those between machines.

    python scripts/stress_model.py KERMANY RSNA WEIGHTS

Clean films hardly tell recipes apart. These do, and they spare the test splits. Each source keeps
the threshold that its unchanged films give.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch.nn import functional

import public_films
from film_changes import CHANGES, SIDE, Change
from ml.evaluation.scoring import Scorer
from ml.imaging.decoding import decode, network_input
from ml.imaging.film import Film
from ml.labels import Finding
from ml.network import weights
from ml.network.tensors import as_tensors
from ml.patients import Split, split_of
from ml.training.dataset import SCORING_BATCH
from ml.training.examples import Example
from ml.training.hardware import Hardware

FIGURES = ["sensitivity", "normals cleared", "AUC against normal", "AUC against all others"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("rsna", type=Path)
    parser.add_argument("weights", type=Path, help="A safetensors file.")
    parser.add_argument("--children", type=float, default=0.95, help="Kermany's sensitivity.")
    parser.add_argument("--adults", type=float, default=0.90, help="RSNA's sensitivity.")
    given = parser.parse_args()
    scorer = Scorer(as_tensors(weights.from_bytes(given.weights.read_bytes())), Hardware.best())

    children = [each for each in public_films.kermany(given.kermany) if is_held_back(each)]
    report("Kermany", scorer, children, given.children, views={})
    films = [film for film in public_films.rsna(given.rsna) if is_held_back(film.example)]
    views = {view: np.array([film.view == view for film in films]) for view in ("AP", "PA")}
    report("RSNA", scorer, [film.example for film in films], given.adults, views)


def is_held_back(example: Example) -> bool:
    return split_of(example.patient) != Split.TRAINING


def report(
    source: str,
    scorer: Scorer,
    examples: list[Example],
    sensitivity: float,
    views: dict[str, np.ndarray],
) -> None:
    films = [decode(each.path.read_bytes()) for each in examples]
    pictures = [Image.fromarray(network_input(film, SIDE)) for film in films]
    findings = np.array([each.label for each in examples])
    maps = {name: maps_of(scorer, pictures, change) for name, change in CHANGES.items()}
    scores = {name: each.mean(dim=(1, 2)).numpy() for name, each in maps.items()}
    clean = scores["none"]
    cut = highest_cut(clean[findings == Finding.PNEUMONIA], sensitivity)

    print(f"\n{source}: {len(examples):,} films, flagged from log-odds {cut:.2f}\n")
    print_row("change", *FIGURES)
    print_row(*["---"] * (1 + len(FIGURES)))
    for name, changed in scores.items():
        print_row(name, *figures(changed, findings, cut))
    for view, own in views.items():
        print_row(f"none, {view} films only", *figures(clean[own], findings[own], cut))
    found = zip(examples, maps["none"], clean >= cut, strict=True)
    if hits := [points_at_box(map_, each) for each, map_, flag in found if flag and each.boxes]:
        print(f"\nThe hottest point is in a box in {sum(hits)} of {len(hits)} pneumonias found.")


def maps_of(scorer: Scorer, pictures: list[Image.Image], change: Change) -> torch.Tensor:
    levels = torch.tensor(np.stack([network_input(Film(change(each)), SIDE) for each in pictures]))
    batches = torch.split(levels[:, None], SCORING_BATCH)
    return torch.cat([scorer.maps(batch / 255) for batch in batches])


def highest_cut(pneumonia_scores: np.ndarray, sensitivity: float) -> float:
    needed = math.ceil(sensitivity * len(pneumonia_scores))
    return float(np.sort(pneumonia_scores)[-needed])


def figures(scores: np.ndarray, findings: np.ndarray, cut: float) -> list[str]:
    sick, normal = findings == Finding.PNEUMONIA, findings == Finding.NORMAL
    return [
        f"{np.mean(scores[sick] >= cut):.1%}",
        f"{np.mean(scores[normal] < cut):.1%}",
        f"{roc_auc_score(sick[sick | normal], scores[sick | normal]):.3f}",
        f"{roc_auc_score(sick, scores):.3f}",
    ]


def points_at_box(map_: torch.Tensor, example: Example) -> bool:
    enlarged = functional.interpolate(map_[None, None], SIDE, mode="bicubic")
    y, x = ((index + 0.5) / SIDE for index in divmod(int(enlarged.argmax()), SIDE))
    return any(left < x < right and top < y < low for left, top, right, low in example.boxes)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
