"""Add a hospital of adults to the shipped model's three, and watch its scope round by round.

    python scripts/adult_site.py KERMANY NIH WORK

Run it again to resume.
"""

import argparse
from pathlib import Path

import hospitals
import public_films
from app.cli.terminal import progress_bar
from hospitals import Hospital, Model
from ml.evaluation import intervals
from ml.evaluation.intervals import Case
from ml.evaluation.metrics import sigmoid
from ml.federated.simulation import Federation, Record
from ml.labels import Label
from ml.network import weights
from ml.network.se_resnet import Weights
from ml.patients import Split
from ml.scope import ood_detector
from ml.training.local_training import TrainingPlan

ROUNDS = 3
PLAN = TrainingPlan(1, hospitals.BATCH_SIZE, learning_rate=2e-4, frozen_stages=1)
HELD_BACK = Split.CALIBRATION, Split.VALIDATION


def on_adults(model: Model, adults: Hospital) -> Record:
    """On every adult who never trains, since the validation patients alone are few."""
    dataset = adults.dataset(model.version.input_size, *HELD_BACK)
    scores = zip(dataset.examples, sigmoid(model.scorer.dataset_log_odds(dataset)), strict=True)
    cases = [Case(each.person, each.label == Label.PNEUMONIA, p) for each, p in scores]
    auc = intervals.estimates(cases, model.version.threshold)["auc"]
    films = adults.dataset(ood_detector.INPUT_SIZE, *HELD_BACK).films()
    points = list(ood_detector.OodDetector().point.each(films))
    refused = sum(not model.version.scope.covers_film(point) for point in points)
    return {
        "adult AUC": auc and f"{auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f})",
        "adults refused": f"{refused} of {len(points)}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kermany", "nih", "work"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    cache = given.work / "cache"
    adults = Hospital(
        "NIH", public_films.adults(given.nih), ood_detector.REFERENCE_AGES["adults"], cache
    )
    members = [*hospitals.childrens_hospitals(given.kermany, cache), adults]
    shipped = Model.read(Path(__file__).parents[1] / "ml" / "shipped")
    size = shipped.version.input_size

    def observe(aggregate: Weights) -> Record:
        model, verdict = hospitals.validate(aggregate, size, members, shipped)
        return on_adults(model, adults) | {
            "adults' floor": verdict.results.by_site[-1].shortfall or "Met.",
            "covered AUC": verdict.results.validation and verdict.results.validation.auc,
            "against the shipped version": verdict.objection or "It passes.",
        }

    print("Shipped:", on_adults(shipped, adults), flush=True)
    federation = Federation([member.site(size) for member in members], PLAN, ROUNDS)
    with progress_bar("Training") as progress:
        start = weights.from_bytes(shipped.content)
        _, history = federation.run(start, given.work / "checkpoints", observe, progress)
    for number, record in enumerate(history, start=1):
        print(f"Round {number}:", record)


if __name__ == "__main__":
    main()
