"""The command that measures the served model."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import progress_bar
from app.core.formats import counted, decimal, percent

_FIGURES = {
    "accuracy": ("Accuracy", percent),
    "sensitivity": ("Sensitivity", percent),
    "specificity": ("Specificity", percent),
    "precision": ("Precision", percent),
    "negative_predictive_value": ("Negative predictive value", percent),
    "f1": ("F1", decimal),
    "auc": ("AUC", decimal),
    "calibration_error": ("Calibration error", decimal),
}


def evaluate(
    data: Annotated[
        Path, typer.Argument(exists=True, help="Class folders, or images with a table of labels.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object.")] = False,
) -> None:
    """Measure the served model on labelled images, with 95% intervals. Nothing is stored."""
    from app.data import sources
    from app.operations import evaluating, folder_cases, validating
    from app.operations.startup import open_node

    node = open_node()
    rule = validating.rule_for(node, version_id=None)
    with progress_bar("Scoring") as progress:
        sample, _skipped = folder_cases.measure(node, rule.version, sources.on_disk(data), progress)
    report = evaluating.summarise(rule, sample)
    refused = report.refused
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        reasons = "".join(f"; {n} {reason.replace('_', ' ')}" for reason, n in refused.items())
        print(f"Model {report.model_version}, threshold {report.threshold:.3f}")
        print(f"Scored {counted(report.scored, 'image')} of {counted(report.patients, 'patient')}")
        print(f"Refused {sum(refused.values())}, which count in no figure{reasons}\n")
        for name, estimate in report.metrics.items():
            title, show = _FIGURES[name]
            if estimate:
                interval = f"95% interval {show(estimate.low)} to {show(estimate.high)}"
                print(f"{title:26} {show(estimate.value):>6}   {interval}")
        counts = report.confusion
        print(f"\nPneumonia: {counts.true_positives} found, {counts.false_negatives} missed")
        print(f"No pneumonia: {counts.true_negatives} cleared, {counts.false_positives} flagged")
    if not report.scored:
        raise typer.Exit(1)
