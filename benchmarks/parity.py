"""The served path against plain fp32 PyTorch, film by film.

python -m benchmarks.parity FOLDER

It measures the node in PNEUMOFED_HOME, and stores nothing.
"""

import argparse
from pathlib import Path
from unittest import mock

from app.models import networks, registry, serving
from app.models.version import ModelVersion
from app.node import Node
from ml import folders, imaging
from ml.refusals import OutOfScope


def outcome(node: Node, version: ModelVersion, file: Path) -> float | str:
    try:
        return serving.probability(node, version, imaging.decode(file.read_bytes()))
    except OutOfScope as refusal:
        return str(refusal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    files, node = folders.files_under(parser.parse_args().folder), Node()
    with node.transaction() as session:
        version = registry.require_served(session)

    if networks.quick(node, version) is None:
        parser.exit(1, "This machine serves in fp32, so there is nothing to compare.\n")
    with mock.patch.object(networks, "exact_log_odds", wraps=networks.exact_log_odds) as exact:
        served = [outcome(node, version, file) for file in files]
    with (
        mock.patch("ml.hardware.has_openvino", return_value=False),
        mock.patch("ml.film.USUAL_SIDE", 10**6),  # Resized in one plain step.
    ):
        plain = [outcome(node, version, file) for file in files]
    pairs = list(zip(served, plain, strict=True))
    scored = [(a, b) for a, b in pairs if isinstance(a, float) and isinstance(b, float)]
    refusals = sum(a != b for a, b in pairs if str in (type(a), type(b)))
    labels = sum((a >= version.threshold) != (b >= version.threshold) for a, b in scored)
    print(f"Of {len(files)} films, {labels} labels and {refusals} refusals differ")
    print(f"The largest difference in probability is {max(abs(a - b) for a, b in scored):.4f}")
    print(f"{exact.call_count} were scored again in fp32: the first ones, and the close calls")


if __name__ == "__main__":
    main()
