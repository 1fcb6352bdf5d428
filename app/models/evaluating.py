"""The served version's results on a labelled folder. Nothing is stored."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from app.core.errors import InvalidInput
from app.core.node import Node
from app.models import serving
from app.models.version import ModelVersion
from ml import folders, refusals
from ml.evaluation import intervals
from ml.evaluation.intervals import Case, Estimate
from ml.evaluation.metrics import Confusion
from ml.imaging import decoding
from ml.labels import Label
from ml.patients import patient_from_file_name, patient_key


class Evaluation(BaseModel):
    model_version: str
    threshold: float
    scored: int
    patients: int
    refused: dict[str, int]
    """By reason. These images count in no figure."""
    confusion: Confusion
    metrics: dict[str, Estimate | None]


def labelled_files(data: Path) -> list[tuple[Path, Label]]:
    names = {file: folders.name_within(data, file) for file in folders.files_under(data)}
    labelled = [(file, label) for file, name in names.items() if (label := folders.label_of(name))]
    if not labelled:
        raise InvalidInput(
            "no_images", f"{data} has no images in folders named normal or pneumonia."
        )
    if len({folders.is_held_out(names[file]) for file, _ in labelled}) > 1:
        detail = f"{data} holds a test folder beside other images. Name the one to evaluate."
        raise InvalidInput("mixed_splits", detail)
    return labelled


def score(
    node: Node, version: ModelVersion, files: Iterable[tuple[Path, Label]]
) -> tuple[list[Case], Counter[str]]:
    """The scored cases, and how many were refused for each reason."""
    cases, refused = [], Counter[str]()
    for path, label in files:
        try:
            film = decoding.decode(decoding.read_file(path))
            probability = serving.probability(node, version, film)
        except refusals.RefusedImage as refusal:
            refused[refusal.reason or refusal.code] += 1
        else:
            named = (film.metadata and film.metadata.patient_id) or patient_from_file_name(
                path.name
            )
            patient = patient_key(named) if named else str(path)
            cases.append(Case(patient, label == Label.PNEUMONIA, probability))
    return cases, refused


def summarise(version: ModelVersion, cases: list[Case], refused: Counter[str]) -> Evaluation:
    return Evaluation(
        model_version=version.id,
        threshold=version.threshold,
        scored=len(cases),
        patients=len({case.patient for case in cases}),
        refused=refused,
        confusion=intervals.confusion(cases, version.threshold),
        metrics=intervals.estimates(cases, version.threshold) if cases else {},
    )
