"""Fit thresholds for train_model.py's weights, score the test splits, and put it in the package.

    python scripts/ship_model.py KERMANY RSNA WORK

The thresholds come from held-back patients, through the hub's gate. With --dry-run it stops
there, and never opens a test split. It also draws the model card's plots.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure

import hospitals
import public_films
from app.cli import validation_text
from app.core.node import Node
from app.core.settings import Settings
from app.data import sources
from app.models.serving import Rule
from app.models.version import ModelVersion
from app.operations import folder_cases
from app.operations.startup import open_node
from app.validation import fitting, report
from app.validation.cases import Sample
from app.validation.fitting import Aim
from app.validation.performance import Performance, metrics_of
from app.validation.training_history import FINGERPRINT_LENGTH
from hospitals import Hospital, Model
from ml.evaluation.metrics import Metrics
from ml.imaging.decoding import decode, network_input
from ml.network import weights
from ml.network.tensors import as_tensors
from ml.progress import ignore_progress
from ml.scope.age_bands import AgeBand
from public_films import RsnaFilm
from stress_model import points_at_box
from train_model import INPUT_SIZE

ROOT = Path(__file__).parents[1]
TESTED_ON = {
    AgeBand.YOUNG_CHILD: ("Kermany", "the Kermany test split, of one hospital in Guangzhou"),
    AgeBand.OLDER_CHILD: ("RSNA", "the RSNA test split, of the NIH Clinical Center"),
    AgeBand.ADULT: ("RSNA", "the RSNA test split, of the NIH Clinical Center"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kermany", "rsna", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--dry-run", action="store_true")
    given = parser.parse_args()
    cache, rsna = given.work / "cache", public_films.rsna(given.rsna)
    ages = {film.example.digest: film.age for film in rsna}
    members = [
        Hospital("Kermany", public_films.kermany(given.kermany), cache),
        Hospital("RSNA", [film.example for film in rsna], cache, ages),
    ]
    trained = as_tensors(weights.from_bytes((given.work / "weights.safetensors").read_bytes()))
    candidate, decision = hospitals.validate(trained, INPUT_SIZE, members, served=None)
    for result in decision.results.by_site:
        print(result.site, result.age_band, result.metrics, result.shortfall or "", sep="\n  ")
    print(*(f"{point.ages}: {point.calibration}" for point in decision.points), sep="\n")
    if decision.objection or given.dry_run:
        sys.exit(decision.objection)

    node = open_node(Settings(home=given.work / "node", database_url=None, shipped_model=False))
    node.weights.add(candidate.content)
    with node.transaction() as session:
        rule = Rule(session, node, candidate.version)
    folders = {"Kermany": given.kermany / "test", "RSNA": given.rsna / "test"}
    tests = {name: score(node, rule, folder) for name, folder in folders.items()}
    print_box_hits(candidate, rule, tests["RSNA"], public_films.rsna(folders["RSNA"]))
    Model(with_test_figures(rule, tests), candidate.content).write(ROOT / "ml" / "shipped")
    write_fingerprints(members)
    draw(rule, tests).savefig(ROOT / "docs" / "model-card.png")


def score(node: Node, rule: Rule, folder: Path) -> Sample:
    sample, _ = folder_cases.measure(node, rule.version, sources.on_disk(folder), ignore_progress)
    validation_text.show(report.write(rule, sample, Aim()), kept_films=False)
    return sample


def print_box_hits(model: Model, rule: Rule, test: Sample, films: Sequence[RsnaFilm]) -> None:
    answers, _ = report.answer_all(rule, test.cases)
    flagged = {Path(each.case.film.name).name for each in answers if each.margin >= 0}
    hits = []
    for example in (film.example for film in films):
        if example.boxes and example.path.name in flagged:
            by_place = model.classifier(
                network_input(decode(example.path.read_bytes()), INPUT_SIZE)
            )
            hits.append(points_at_box(torch.tensor(by_place), example))
    print(f"\nThe hottest point is in a box in {sum(hits)} of {len(hits)} pneumonias found.")


def with_test_figures(rule: Rule, tests: dict[str, Sample]) -> ModelVersion:
    """Readers are shown these, since the held-back patients also chose the thresholds."""
    points = []
    for point in rule.version.points:
        band = AgeBand.of(point.ages[0])
        source, evidence = TESTED_ON[band]
        answers, _ = report.answer_all(rule, tests[source].cases)
        own = [each for each in answers if fitting.band_of(rule, each.case) == band]
        points.append(point.model_copy(update={"metrics": metrics_of(own), "evidence": evidence}))
    figures = {
        "operating_points": points,
        "metrics": Metrics.pooled([point.metrics for point in points if point.metrics]),
        "measured_on": "the Kermany and RSNA test splits",
    }
    return ModelVersion.model_validate(dict(rule.version) | figures)


def write_fingerprints(members: Sequence[Hospital]) -> None:
    """So that local validation can leave out the public films that the model trained on."""

    def of(hospital: Hospital) -> list[str]:
        films = (decode(e.path.read_bytes()) for e in hospital.site(INPUT_SIZE).dataset.examples)
        return sorted({film.pixel_digest()[:FINGERPRINT_LENGTH] for film in films})

    fingerprints = json.dumps({each.name: of(each) for each in members}, separators=(",", ":"))
    (ROOT / "ml" / "shipped" / "training_films.json").write_text(fingerprints + "\n")


def draw(rule: Rule, tests: dict[str, Sample]) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    roc, *spreads = figure.subplots(1, 1 + len(tests))
    for (name, sample), spread in zip(tests.items(), spreads, strict=True):
        answers, _ = report.answer_all(rule, sample.cases)
        figures = Performance.of(answers, prevalence=None)
        assert figures.sensitivity
        assert figures.specificity
        [line] = roc.plot(*zip(*figures.roc, strict=True), label=name)
        roc.plot(1 - figures.specificity.value, figures.sensitivity.value, "o", c=line.get_color())
        findings = [finding for finding, count in figures.films.items() if count]
        scores = [
            [e.calibration.slope * e.margin for e in answers if e.case.film.finding == finding]
            for finding in findings
        ]
        spread.hist(scores, 20, label=[each.replace("_", " ") for each in findings])
        spread.axvline(0, color="black", linestyle=":")
        spread.set(title=f"{name} test split", xlabel="Score", ylabel="Films")
        spread.legend()
    roc.set(title="ROC, against normal films", xlabel="1 - specificity", ylabel="Sensitivity")
    roc.legend(loc="lower right")
    return figure


if __name__ == "__main__":
    main()
