"""The OpenVINO graphs against the PyTorch networks that they mirror."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from ml.evaluation.scoring import Scorer
from ml.imaging import decoding
from ml.labels import Label
from ml.network import initial_weights
from ml.runtime import openvino
from tests.support import films


def inputs(size):
    made = (decoding.decode(films.film(label, seed)) for label in Label for seed in range(3))
    return [decoding.network_input(film, size) for film in made]


@pytest.mark.parametrize(
    ("size", "in_8_bits", "tolerance"), [(64, True, 0.15), (97, True, 0.15), (97, False, 1e-3)]
)
def test_the_classifier_gives_nearly_the_same_log_odds(size, in_8_bits, tolerance):
    weights, draw = initial_weights.from_scratch(0), torch.Generator().manual_seed(0)
    for name, tensor in weights.items():  # So that no norm, gate or bias is a no-op.
        if tensor.ndim < 4:
            tensor += torch.randn(tensor.shape, generator=draw) * (0.3 if "fc" not in name else 0.1)
    arrays = {name: tensor.numpy() for name, tensor in weights.items()}
    network, exact = openvino.classifier(arrays, size, in_8_bits), Scorer(weights)
    expected = np.array([exact.film_log_odds(pixels) for pixels in inputs(size)])
    got = [by_place.mean() for by_place in network.each(inputs(size))]

    assert np.ptp(expected) > 0.5
    assert got == pytest.approx(expected.tolist(), abs=tolerance)


def test_openvinos_telemetry_is_never_loaded():
    loaded = "[name for name in sys.modules if 'openvino_telemetry' in name]"
    check = f"import sys, ml.runtime.openvino; print({loaded})"

    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
