"""Score a model on held-back training patients, under changes of crop, contrast and sharpness.

    python scripts/stress_model.py KERMANY ml/shipped

Clean validation images hardly tell recipes apart. These do, and they spare the test split.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from hospitals import Model
from ml.evaluation.metrics import Tally
from ml.imaging.decoding import decode, network_input
from ml.imaging.film import Film
from ml.patients import Split
from ml.training import collection

SIDE = 224
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "none": lambda film: film,
    "a tenth cut from each edge": lambda film: ImageOps.crop(film, SIDE // 10),
    "an eighth cut from top and bottom": lambda film: ImageOps.crop(film, (0, SIDE // 8)),
    "darker, gamma 1.7": lambda film: film.point(lambda grey: 255 * (grey / 255) ** 1.7),
    "lighter, gamma 0.6": lambda film: film.point(lambda grey: 255 * (grey / 255) ** 0.6),
    "blurred by 1.2 px": lambda film: film.filter(ImageFilter.GaussianBlur(1.2)),
    "sharpened": lambda film: film.filter(ImageFilter.UnsharpMask(3, 120, 0)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    parser.add_argument("model", type=Path)
    given = parser.parse_args()
    model = Model.read(given.model)
    examples = collection.of_split(collection.read(given.kermany), Split.VALIDATION)
    films = [network_input(decode(example.path.read_bytes()), SIDE) for example in examples]
    sick = np.array([example.label.target for example in examples])

    print("| change | sensitivity | specificity | AUC |\n| --- | --- | --- | --- |")
    for name, change in CHANGES.items():
        changed = (Film(change(Image.fromarray(film))) for film in films)
        inputs = (network_input(film, model.version.input_size) for film in changed)
        tally = Tally.of([model.scorer.film_log_odds(pixels) for pixels in inputs], sick)
        scores = tally.metrics(model.version.calibration.cut)
        print(f"| {name} | {scores.recall:.1%} | {scores.specificity:.1%} | {scores.auc:.3f} |")


if __name__ == "__main__":
    main()
