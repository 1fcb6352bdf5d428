"""The paper's figures."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ml.paper.architectures import BN, GN
from ml.paper.claims import Measure
from ml.paper.design import BATCH_SIZES, Run
from ml.paper.running import Result


def accuracy_by_batch(measure: Measure, path: Path) -> None:
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    for network in (BN, GN):
        accuracies = [measure(Run(network, batch_size=size), "accuracy")[0] for size in BATCH_SIZES]
        axes.plot(list(map(str, BATCH_SIZES)), accuracies, marker="o", label=network)
    axes.set(xlabel="Batch size", ylabel="Test accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def curves(results: Mapping[Run, Result], epochs: int, path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    quantities = ("validation_accuracy", "validation_loss", "training_loss")
    panels = figure.subplots(1, len(quantities))
    for axes, quantity in zip(panels, quantities, strict=True):
        for run in results:
            values = [record[quantity] for record in results[run].history]
            passes = range(epochs, epochs * len(values) + 1, epochs)
            axes.plot(passes, values, marker=".", label=run.name)
        axes.set(xlabel="Passes over the data", title=quantity.replace("_", " ").capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(handles=panels[0].get_lines(), loc="outside lower center", ncols=3)
    figure.savefig(path)
