"""How well do 100 labelled patients fit the shipped model to an X-ray machine unlike its own?

    python scripts/local_fit.py KERMANY RSNA

Held-back patients' films get another framing and contrast curve. Each draw fits an operating
point on 100 of the patients, as `pneumofed validate` does, and answers the others' films with it.
"""

import argparse
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import public_films
from app.core.node import Node
from app.core.settings import Settings
from app.models import measuring
from app.models.serving import Known, Rule
from app.operations import validating
from app.operations.startup import open_node
from app.validation import fitting, report
from app.validation.cases import Case, LabelledFilm
from app.validation.fitting import Aim, Group
from app.validation.performance import Answered, Performance
from film_changes import CHANGES, OTHER_MACHINES, SIDE, Change
from ml.imaging.decoding import decode, network_input
from ml.imaging.film import Film
from ml.scope.age_bands import AgeBand
from ml.training.examples import Example
from stress_model import is_held_back, print_row

PATIENTS = 100
DRAWS = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kermany", "rsna"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    adults = [film.example for film in public_films.rsna(given.rsna) if film.age >= 18]
    sources = {AgeBand.YOUNG_CHILD: public_films.kermany(given.kermany), AgeBand.ADULT: adults}

    print("Each figure is the median of the draws, and then the worst but for one in ten.\n")
    print_row("films", "thresholds", "sensitivity", "specificity", "calibration error")
    print_row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as home:
        node = open_node(Settings(home=Path(home), database_url=None))
        rule = validating.rule_for(node, None)
        for band, examples in sources.items():
            for machine in OTHER_MACHINES:
                cases = [
                    case_of(node, rule, each, band, CHANGES[machine])
                    for each in filter(is_held_back, examples)
                ]
                name = f"{band}, {machine}"
                shipped, _ = report.answer_all(rule, cases)
                print_figures(name, "shipped", [Performance.of(shipped, None)])
                fitted = list(filter(None, (draw(cases, band, seed) for seed in range(DRAWS))))
                print_figures(name, f"fitted, in {len(fitted)} of {DRAWS} draws", fitted)


def case_of(node: Node, rule: Rule, example: Example, band: AgeBand, change: Change) -> Case:
    picture = Image.fromarray(network_input(decode(example.path.read_bytes()), SIDE))
    known = Known(ages=(band.ages[0],))
    film = LabelledFilm(example.path.name, example.person, example.label, known)
    return Case(film, measuring.measure(node, rule.version, Film(change(picture))))


def draw(cases: Sequence[Case], band: AgeBand, seed: int) -> Performance | None:
    """None if the patients that were drawn give no operating point."""
    patients = sorted({case.film.patient for case in cases})
    chosen = set(random.Random(seed).sample(patients, PATIENTS))
    own = [case for case in cases if case.film.patient in chosen]
    prevalence = sum(case.film.finding.target for case in cases) / len(cases)
    point = fitting.fit(Group(band, [None], own), Aim(prevalence=prevalence)).point
    if point is None:
        return None
    others = [case for case in cases if case.film.patient not in chosen]
    return Performance.of([Answered(case, point.calibration) for case in others], prevalence)


def print_figures(name: str, thresholds: str, draws: Sequence[Performance]) -> None:
    found = np.quantile([e.sensitivity.value for e in draws if e.sensitivity], [0.5, 0.1])
    cleared = np.quantile([e.specificity.value for e in draws if e.specificity], [0.5, 0.1])
    error = np.quantile([each.calibration_error or 0 for each in draws], [0.5, 0.9])
    rates = ("{:.1%}, {:.1%}".format(*each) for each in (found, cleared))
    print_row(name, thresholds, *rates, "{:.3f}, {:.3f}".format(*error))


if __name__ == "__main__":
    main()
