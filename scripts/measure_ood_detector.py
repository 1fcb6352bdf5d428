"""Print what the scope check passes and refuses, by class, and the ages that it sees.

    python scripts/measure_ood_detector.py DATA [--others FOLDER] [--tensors FILE --unseen HOSPITAL]

DATA holds the fit's three sets, `nih-adult-224` and `field-files`. Only held-back patients count,
except at a hospital that `fit_ood_detector.py --without` left out. FOLDER has a subfolder for each
further class of images that must be refused. Tags are ignored, so pixels alone decide.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

from ml.imaging.decoding import decode
from ml.refusals import NotFrontalChest
from ml.scope.age_bands import AgeBand
from ml.scope.ood_detector import APPARENT_BANDS, OodDetector
from ml.scope.populations import Point
from scope_check import sources
from scope_check.changes import HARMLESS, SPOILING, Change
from scope_check.samples import points_of

FIELD_FILES = {
    "field files, lateral": "lateral_*",
    "field files, other body parts": "xray_*",
    "field files, CT": "other_ct*",
    "field files, negative": "odd_chest_wrong_mono1*",
}


@dataclass(frozen=True)
class Outcome:
    frontal: bool
    near: bool
    margin: float
    age: AgeBand

    @property
    def passes(self) -> bool:
        return self.frontal and self.near


class Judge:
    """Films that look like young children's must be near Kermany's, and the others near RSNA's."""

    def __init__(self, detector: OodDetector, films: dict[str, list[sources.PublicFilm]]) -> None:
        self._detector = detector
        self._centres = {
            hospital: points_of(
                (film.picture() for film in films[hospital] if film.held_back), detector.point
            ).mean(axis=0)
            for hospital in ("kermany", "rsna")
        }

    def plain(self, pictures: Iterable[Image.Image]) -> list[Outcome]:
        return [self._outcome(point) for point in points_of(pictures, self._detector.point)]

    def changed(self, pictures: list[Image.Image], change: Change) -> list[Outcome]:
        return self.plain(map(change, pictures))

    def _outcome(self, point: Point) -> Outcome:
        detector, frontal = self._detector, True
        try:
            detector.check_frontal(point)
        except NotFrontalChest:
            frontal = False
        age = detector.apparent_age(point)
        centre = self._centres["kermany" if age == AgeBand.YOUNG_CHILD else "rsna"]
        return Outcome(
            frontal, detector.is_near(point, centre), detector.frontal_margin(point), age
        )


def chests(films: dict[str, list[sources.PublicFilm]]) -> dict[str, list[Path]]:
    classes: dict[str, list[Path]] = {}
    for hospital, some in films.items():
        for film in some:
            detail = {"kermany": film.label, "rsna": AgeBand.of(film.age), "hannover": film.view}
            classes.setdefault(f"{hospital}, {detail[hospital]}", []).append(film.path)
    return dict(sorted(classes.items()))


def pictures_of(files: Iterable[Path]) -> list[Image.Image]:
    return [decode(file.read_bytes()).reduced.resize((224, 224)) for file in files]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def share(flags: Iterable[bool]) -> str:
    counts = Counter(flags)
    return f"{counts[True]} of {counts.total()} ({counts[True] / counts.total():.2%})"


def ages(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.age for outcome in outcomes)
    return " / ".join(str(counts[band]) for band in APPARENT_BANDS)


def report_chests(judge: Judge, classes: dict[str, list[Path]]) -> None:
    heading(
        *("chests", "pass", "not near", "margin: 3rd percentile", "changed: pass"),
        *("turned or negative: refused", "young / older / adult", "changed: young / older / adult"),
    )
    by_change: dict[str, list[Outcome]] = {name: [] for name in HARMLESS | SPOILING}
    for name, files in classes.items():
        pictures = pictures_of(files)
        plain = judge.plain(pictures)
        tried = {key: judge.changed(pictures, each) for key, each in (HARMLESS | SPOILING).items()}
        changed = [outcome for key in HARMLESS for outcome in tried[key]]
        row(
            name,
            share(outcome.passes for outcome in plain),
            sum(not outcome.near for outcome in plain),
            f"{np.percentile([outcome.margin for outcome in plain], 3):.1f}",
            share(outcome.passes for outcome in changed),
            share(not outcome.frontal for key in SPOILING for outcome in tried[key]),
            ages(plain),
            ages(changed),
        )
        for key, outcomes in tried.items():
            by_change[key] += outcomes
    heading("all those chests", "pass", "frontal but not near")
    for key, outcomes in by_change.items():
        far = sum(outcome.frontal and not outcome.near for outcome in outcomes)
        row(key, share(outcome.passes for outcome in outcomes), far)


def report_others(judge: Judge, classes: dict[str, list[Path]]) -> None:
    heading("not frontal chests", "refused", "not near", "greatest margin", "changed: refused")
    for name, files in classes.items():
        pictures = pictures_of(files)
        plain = judge.plain(pictures)
        changed = [each for change in HARMLESS.values() for each in judge.changed(pictures, change)]
        row(
            name,
            share(not outcome.frontal for outcome in plain),
            sum(not outcome.near for outcome in plain),
            f"{max(outcome.margin for outcome in plain):.1f}",
            share(not outcome.frontal for outcome in changed),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--others", type=Path)
    parser.add_argument("--tensors", type=Path, help="in place of the shipped file")
    parser.add_argument("--unseen", choices=sources.HOSPITALS, help="all its films, and no others")
    given = parser.parse_args()
    films, field = sources.read(given.data), given.data / "field-files"
    tensors = safetensors.numpy.load_file(given.tensors) if given.tensors else None
    judge = Judge(OodDetector(tensors), films)

    if given.unseen:
        classes = chests({given.unseen: films[given.unseen]})
    else:
        classes = chests({name: [f for f in some if f.held_back] for name, some in films.items()})
        classes["nih"] = [film.path for film in sources.nih_strangers(given.data)]
        classes["field files, frontal"] = sorted(field.glob("frontal_*"))
    report_chests(judge, classes)

    others = {name: sorted(field.glob(pattern)) for name, pattern in FIELD_FILES.items()}
    for folder in sorted(given.others.iterdir()) if given.others else ():
        others[folder.name] = sorted(folder.iterdir())
    report_others(judge, others)


if __name__ == "__main__":
    main()
