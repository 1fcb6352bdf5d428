"""The runtime that serves against plain fp32 PyTorch, film by film.

python -m benchmarks.parity FOLDER

It measures the node in PNEUMOFED_HOME, and stores nothing.
"""

import argparse
from pathlib import Path

import numpy as np

from app.models import networks, registry
from app.operations.startup import open_node
from ml import folders
from ml.evaluation.scoring import Scorer
from ml.imaging.decoding import decode, network_input
from ml.network import weights
from ml.network.tensors import as_tensors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--age", type=float, default=3, help="Whose threshold gives the labels.")
    given = parser.parse_args()
    files, node = folders.files_under(given.folder), open_node()
    with node.transaction() as session:
        version = registry.require_served(session)

    films = [network_input(decode(file.read_bytes()), version.input_size) for file in files]
    reference = Scorer(as_tensors(weights.from_bytes(node.weights.read(version.weights))))
    point = version.point_for(given.age)
    assert point, "The version does not cover that age."
    served, exact = point.calibration.probability(
        [
            [by_place.mean() for by_place in networks.classifier(node, version).each(films)],
            [reference.film_log_odds(film) for film in films],
        ]
    )
    threshold = point.calibration.threshold
    labels = np.sum((served >= threshold) != (exact >= threshold))
    print(f"Version {version.id} is served in {networks.precision_of(node, version)}")
    print(f"Of {len(files)} films, {labels} labels differ")
    print(f"The largest difference in probability is {np.abs(served - exact).max():.4f}")


if __name__ == "__main__":
    main()
