"""The results as Markdown tables, beside their plots."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ml.evaluation import intervals
from ml.evaluation.intervals import Figures
from ml.evaluation.rates import Estimate
from ml.labels import Label
from ml.paper import claims, plots
from ml.paper.claims import Contestant, Measure
from ml.paper.design import ALONE, BY_BATCH, CENTRAL, FEDERATED, UNLIKE, Run
from ml.paper.running import Laboratory, Result

THRESHOLD = 0.5
_BY_CLASS = ("precision", "recall", "f1")


def write(out: Path, laboratory: Laboratory, results: Mapping[Run, Result]) -> Path:
    figures: dict[Contestant, Figures] = {
        name: claims.published_figures(reported) for name, reported in claims.PUBLISHED.items()
    }
    figures |= {run: intervals.bootstrap(each.cases, THRESHOLD) for run, each in results.items()}
    ours, papers = (claims.measuring(figures, each) for each in (Label.PNEUMONIA, Label.NORMAL))

    def section(title: str, contestants: Sequence[Contestant], *notes: str) -> list[str]:
        """Of those that have been run, if there are two to compare."""
        present = [each for each in contestants if each in figures]
        return [f"## {title}", _scores(present, ours, papers), *notes] if len(present) > 1 else []

    by_batch, curves = [], []
    if all(run in results for run in BY_BATCH):
        plots.accuracy_by_batch(ours, out / "batch-size.png")
        by_batch = ["![Test accuracy by batch size](batch-size.png)"]
    if rivals := {run: results[run] for run in (FEDERATED, *CENTRAL) if run in results}:
        plots.curves(rivals, laboratory.preset.epochs, out / "curves.png")
        curves = ["![Accuracy and loss by passes over the data](curves.png)"]
    published = section(
        "3. Published results",
        [FEDERATED, *claims.PUBLISHED],
        "These are on the official Kermany test split. Precision and F1 follow from the rates, "
        "which in Kermany's case do not quite add up to the accuracy that they report.",
    )
    sections = [
        "# Results",
        _setting(laboratory),
        "## The paper's claims",
        "Differences are in points, with paired 95% intervals. A claim is open where the interval "
        "in the paper's convention holds zero.",
        _claims(papers, ours),
        *section("1. BatchNorm against GroupNorm", BY_BATCH, *by_batch),
        *section("2. The federation against central training", [FEDERATED, *CENTRAL], *curves),
        *(published if FEDERATED in results else []),
        *section(
            "4. Alone, federated and pooled", [*ALONE, FEDERATED, Run(FEDERATED.network), *UNLIKE]
        ),
        "## Time",
        "From each run's start to its last round's validation, with any compiling.",
        _times(results),
    ]
    report = out / "results.md"
    report.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    return report


def _setting(laboratory: Laboratory) -> str:
    preset = laboratory.preset
    return (
        f"Written by `pneumofed reproduce`: from scratch at {preset.input_size} px, "
        f"{preset.rounds} rounds of {preset.epochs}-epoch training, "
        f"{preset.optimizer} at {preset.learning_rate}, "
        f"seed {laboratory.seed}. Runs train on {len(laboratory.training):,} images, and curves "
        f"come from {len(laboratory.validation):,} validation images.\n"
        f"Tables give each run's last round on {len(laboratory.test):,} test images at a threshold "
        f"of {THRESHOLD}, in percent, with 95% intervals bootstrapped by patient."
    )


def _claims(papers: Measure, ours: Measure) -> str:
    rows = []
    for claim in claims.CLAIMS:
        try:
            as_in_paper, as_in_product = claim.difference(papers), claim.difference(ours)
        except claims.NotRun:
            rows.append([claim.text, claim.paper, "", "", "not run"])
            continue
        cells = [_interval(figure, "+") for figure in (as_in_paper, as_in_product)]
        rows.append(
            [claim.text, claim.paper, *cells, verdict(intervals.percentile_interval(as_in_paper))]
        )
    return _table(["claim", "paper", "normal positive", "pneumonia positive", "held?"], rows)


def verdict(difference: Estimate | None) -> str:
    if difference is None or difference.low <= 0 <= difference.high:
        return "open"
    return "yes" if difference.low > 0 else "no"


def _scores(contestants: Iterable[Contestant], ours: Measure, papers: Measure) -> str:
    rows = [
        [
            each.name if isinstance(each, Run) else each,
            _interval(ours(each, "accuracy")),
            _percent(ours(each, "auc")[0]),
            *(
                " / ".join(_percent(measure(each, metric)[0]) for metric in _BY_CLASS)
                for measure in (ours, papers)
            ),
        ]
        for each in contestants
    ]
    by_class = [f"{label} positive: precision / recall / F1" for label in ("pneumonia", "normal")]
    return _table(["", "accuracy", "AUC", *by_class], rows)


def _times(results: Mapping[Run, Result]) -> str:
    rows = [
        [run.name, f"{sum(record['seconds'] for record in each.history):.0f}", each.trained_on]
        for run, each in results.items()
    ]
    return _table(["run", "seconds", "on"], rows)


def _percent(share: float, sign: str = "") -> str:
    return "\N{EN DASH}" if np.isnan(share) else f"{100 * share:{sign}.1f}"


def _interval(figure: np.ndarray, sign: str = "") -> str:
    value = _percent(figure[0], sign)
    if len(figure) > 1 and (estimate := intervals.percentile_interval(figure)):
        return f"{value} ({_percent(estimate.low, sign)} to {_percent(estimate.high, sign)})"
    return value


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
