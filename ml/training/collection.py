"""A labelled folder as experiments take it: as examples, with no node to import them into."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from ml import folders, patients
from ml.labels import Finding
from ml.patients import Split
from ml.training.examples import Box, Example


def example_of(
    file: Path, label: Finding, patient: str | None, boxes: tuple[Box, ...] = ()
) -> Example:
    return Example(file, hashlib.sha256(file.read_bytes()).hexdigest(), label, patient, boxes)


def read(data: Path, held_out: bool = False) -> list[Example]:
    """The images outside `test` folders, each once as a node would keep them; or those inside.

    A test image counts once under each of its names, so that the official split stays whole.
    """
    found: dict[object, Example] = {}
    for file in folders.files_under(data):
        name = folders.name_within(data, file)
        if (label := folders.label_of(name)) and folders.is_held_out(name) == held_out:
            patient = patients.patient_from_file_name(file.name)
            example = example_of(file, Finding(label), patient)
            found.setdefault((example.digest, held_out and file.name), example)
    return list(found.values())


def of_split(examples: Iterable[Example], *splits: Split) -> list[Example]:
    return [example for example in examples if patients.split_of(example.patient) in splits]


def deal(examples: Iterable[Example], hospitals: int) -> list[list[Example]]:
    return patients.deal({example: example.person for example in examples}, hospitals)
