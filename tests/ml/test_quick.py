"""The OpenVINO graphs against the PyTorch networks that they mirror."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from app.models.serving import DISTANCE_DOUBT
from ml import folders, guard, hardware, imaging, initial_weights
from ml.dataset import batch_of
from ml.inference import Scorer
from ml.labels import Label
from tests.support import films

pytestmark = pytest.mark.skipif(not hardware.has_openvino(), reason="OpenVINO needs x86")


def inputs(size):
    made = (imaging.decode(films.film(label, seed)) for label in Label for seed in range(3))
    return [imaging.network_input(film, size) for film in made]


@pytest.mark.parametrize(
    ("size", "in_8_bits", "tolerance"), [(64, True, 0.15), (97, True, 0.15), (97, False, 1e-3)]
)
def test_the_classifier_gives_nearly_the_same_log_odds(size, in_8_bits, tolerance):
    from ml import quick

    weights, draw = initial_weights.from_scratch(0), torch.Generator().manual_seed(0)
    for name, tensor in weights.items():  # So that no norm, gate or bias is a no-op.
        if tensor.ndim < 4:
            tensor += torch.randn(tensor.shape, generator=draw) * (0.3 if "fc" not in name else 0.1)
    network, exact = quick.classifier(weights, size, in_8_bits), Scorer(weights)
    expected = np.array([exact.film_log_odds(pixels) for pixels in inputs(size)])
    got = [network(pixels).item() for pixels in inputs(size)]

    assert np.ptp(expected) > 0.5
    assert got == pytest.approx(expected.tolist(), abs=tolerance)


def test_the_guards_distances_are_off_by_less_than_serving_allows_for(real_images):
    from ml import quick

    network = quick.guard_points(guard.shipped_tensors(), guard.INPUT_SIZE)
    files = folders.files_under(real_images / "kermany-224" / "train")[::200]
    files += folders.files_under(real_images / "nih-adult-224" / "images")[::60]
    errors = []
    for file in files:
        pixels = imaging.network_input(imaging.decode(file.read_bytes()), guard.INPUT_SIZE)
        [exact], point = guard.shipped_guard().points(batch_of(pixels)), network(pixels)
        errors += [
            abs(each.distance(point) - each.distance(exact))
            for each in guard.shipped_guard().references
        ]

    assert 0 < max(errors) < DISTANCE_DOUBT


def test_openvinos_telemetry_is_never_loaded():
    check = "import sys, ml.quick; print([m for m in sys.modules if 'openvino_telemetry' in m])"

    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
