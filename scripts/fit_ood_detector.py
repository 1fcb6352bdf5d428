"""Fit the scope check on public films from three hospitals.

    python scripts/fit_ood_detector.py DATA CACHE [--without HOSPITAL --output FILE]

DATA holds `kermany-224`, `rsna-224` and `hannover-224`. Only training patients are used, which
leaves the others for `measure_ood_detector.py`. CACHE keeps their points; empty it after changing
how the images are drawn.

The tensors that give a film's point are copied from the shipped file, and never change: stored
versions keep their populations' centres as such points, and moving the points would void them all.
They are the first three stages of timm's `resnet18.a1_in1k` with one input channel, in fp16, and
`whitening`. That came from their quadrant means on the training patients of Kermany and of
`nih-adult-224`: the mean of the two covariances, shrunk 5% toward a round one, with each
eigenvector divided by the root of its eigenvalue.
"""

import argparse
from pathlib import Path

import safetensors.numpy

from ml.runtime import openvino
from ml.scope import ood_detector
from scope_check import fitting, samples, sources

SHIPPED = Path(__file__).parents[1] / "ml" / "shipped" / "ood_detector.safetensors"
FROZEN = ("conv1.", "bn1.", "layer", "whitening")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--without", choices=sources.HOSPITALS, help="to see how it does there")
    parser.add_argument("--output", type=Path, default=SHIPPED)
    given = parser.parse_args()
    if given.without and given.output == SHIPPED:
        parser.error("--without needs an --output other than the shipped file")

    shipped = ood_detector.shipped_tensors()
    frozen = {name: tensor for name, tensor in shipped.items() if name.startswith(FROZEN)}
    network = openvino.scope_features(frozen, ood_detector.INPUT_SIZE)
    drawn = [
        samples.draw(hospital, kind, films, network, given.cache)
        for hospital, films in sources.read(given.data).items()
        if hospital != given.without
        for kind in ood_detector.KINDS
    ]
    fitted = fitting.fit(drawn, frozen["whitening"])
    given.output.write_bytes(safetensors.numpy.save(frozen | fitted))


if __name__ == "__main__":
    main()
