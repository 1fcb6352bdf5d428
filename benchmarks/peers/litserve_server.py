"""The shipped model behind LitServe, in eager PyTorch, with pydicom's and Pillow's usual steps.

It has no sign-in, no scope check and no storage.
"""

import io
import sys
from typing import Any, cast

import litserve
import numpy as np
import pydicom
import torch
from fastapi import Request
from PIL import Image
from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut
from torch import Tensor

from app.models import registry
from app.models.version import ModelVersion
from ml.evaluation.scoring import Scorer
from ml.network import weights
from ml.network.tensors import as_tensors


def from_dicom(file: io.BytesIO) -> Image.Image:
    dataset = pydicom.dcmread(file)
    values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
    values = (values - values.min()) / (values.max() - values.min())
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = 1 - values
    return Image.fromarray((255 * values).astype(np.uint8))


class Pneumonia(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.version = ModelVersion.model_validate_json(
            (registry.SHIPPED / "version.json").read_bytes()
        )
        self.scorer = Scorer(
            as_tensors(weights.from_bytes((registry.SHIPPED / "weights.safetensors").read_bytes()))
        )

    def decode_request(self, request: Request) -> Tensor:
        content = cast(Any, request)["file"].file.read()
        read = from_dicom if content[128:132] == b"DICM" else Image.open
        grey = read(io.BytesIO(content)).convert("L").resize((self.version.input_size,) * 2)
        return torch.from_numpy(np.array(grey))[None, None] / 255

    def batch(self, inputs: list[Tensor]) -> Tensor:
        return torch.cat(inputs)

    def predict(self, images: Tensor) -> Tensor:
        return self.scorer.log_odds(images)

    def encode_response(self, log_odds: Tensor) -> dict[str, float]:
        return {"probability": float(self.version.calibration.probability(log_odds.item()))}


if __name__ == "__main__":
    port, workers, batch = map(int, sys.argv[1:])
    api = Pneumonia(max_batch_size=batch, batch_timeout=0.005 if batch > 1 else 0)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=workers)
    server.run(
        "127.0.0.1", port, num_api_servers=1, log_level="warning", generate_client_file=False
    )
