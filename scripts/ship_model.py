"""Put train_model.py's candidate in the package, with its figures on the test split.

    python scripts/ship_model.py KERMANY/test WORK

It also draws the model card's plots.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

from app.core.settings import Settings
from app.models import evaluating
from app.operations.startup import open_node
from hospitals import Model
from ml.evaluation.intervals import CALIBRATION_BINS, Case
from ml.evaluation.metrics import Metrics, Tally

ROOT = Path(__file__).parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    candidate = Model.read(given.work)
    node = open_node(Settings(home=given.work / "node", database_url=None, shipped_model=False))
    node.weights.add(candidate.content)
    cases, refused = evaluating.score(
        node, candidate.version, evaluating.labelled_files(given.test)
    )

    metrics = measure(cases, candidate.version.threshold)
    figures = {"metrics": metrics, "measured_on": "the Kermany test split"}
    shipped = Model(candidate.version.model_copy(update=figures), candidate.content)
    shipped.write(ROOT / "ml" / "shipped")
    draw(cases, metrics).savefig(ROOT / "docs" / "model-card.png")
    print(evaluating.summarise(shipped.version, cases, refused).model_dump_json(indent=2))


def columns(cases: list[Case]) -> tuple[np.ndarray, np.ndarray]:
    sick, probability = zip(*((c.has_pneumonia, c.probability) for c in cases), strict=True)
    return np.array(sick), np.array(probability)


def measure(cases: list[Case], threshold: float) -> Metrics:
    sick, probability = columns(cases)
    counted = Tally.of(probability - threshold, sick).metrics(cut=0)
    return replace(counted, auc=float(roc_auc_score(sick, probability)), loss=None)


def draw(cases: list[Case], metrics: Metrics) -> Figure:
    sick, probability = columns(cases)
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    roc, reliability, spread = figure.subplots(1, 3)

    roc.plot(*roc_curve(sick, probability)[:2], label=f"AUC {metrics.auc:.3f}")
    roc.plot(1 - (metrics.specificity or 0), metrics.recall, "o", label="At the threshold")
    roc.set(title="ROC", xlabel="1 - specificity", ylabel="Sensitivity")
    roc.legend(loc="lower right")

    observed, predicted = calibration_curve(sick, probability, n_bins=CALIBRATION_BINS)
    reliability.plot([0, 1], [0, 1], ":", color="grey")
    images, _ = np.histogram(probability, CALIBRATION_BINS, (0, 1))
    reliability.scatter(predicted, observed, s=images[images > 0], label="Area: images")
    reliability.set(title="Calibration", xlabel="Probability", ylabel="Share with pneumonia")
    reliability.legend(loc="upper left", markerscale=0.5)

    by_class = [probability[~sick], probability[sick]]
    spread.hist(by_class, CALIBRATION_BINS, range=(0, 1), label=["Normal", "Pneumonia"])
    spread.set(title="Scores", xlabel="Probability", ylabel="Images")
    spread.legend(loc="upper center")
    return figure


if __name__ == "__main__":
    main()
