"""Labelled folders whose films carry their own scores, for `classifiers.written_score`."""

import numpy as np

from tests.support import films
from tests.support.classifiers import scored_pixels


def write_scored_set(folder, each, means=(-4, 4), seed=0, **tags):
    """`each` patients of each class, as DICOMs with `tags`. A third mean adds other findings."""
    random = np.random.default_rng(seed)
    for finding, mean in zip(("normal", "pneumonia", "other_finding"), means, strict=False):
        (folder / finding).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            name = f"{seed}-{finding}-{number}"
            pixels = scored_pixels(random.normal(mean), int(random.integers(2**31)))
            (folder / finding / name).write_bytes(films.dicom(pixels, PatientID=name, **tags))
    return folder
