"""Fitting a local operating point for each group of patients that has the cases for one."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydantic import Field

from app.core.fields import Input
from app.core.formats import BANDS, counted, machine
from app.models.serving import Rule
from app.models.version import LocalPoint
from app.validation.cases import Case, Source
from app.validation.performance import Answered, metrics_of
from ml.evaluation import calibration, criteria
from ml.evaluation.calibration import Calibration
from ml.evaluation.metrics import Tally
from ml.labels import Finding
from ml.scope.age_bands import AgeBand
from ml.scope.populations import centre_of

FOLDS = 5
MIN_PATIENTS = 20
"""Of each class. A high sensitivity takes more patients with pneumonia."""
MIN_POOLED_PATIENTS = 5
"""Of each class, for a machine to share a threshold with others."""
POOLED_SENSITIVITY_LOSS = 0.2
"""A machine that falls this far short under a shared threshold is unlike the others."""


class Aim(Input):
    sensitivity: float = Field(default=0.95, ge=0.5, le=0.995)
    prevalence: float | None = Field(
        default=None, ge=0.001, le=0.999, description="By default, the share among the films."
    )
    source: Source = Source.ALL


@dataclass(frozen=True)
class Group:
    band: AgeBand
    machines: list[str | None]
    cases: list[Case]

    @property
    def name(self) -> str:
        return f"{BANDS[self.band]}, {' and '.join(map(machine, self.machines))}"

    def patients(self, finding: Finding) -> int:
        return _patients(self.cases, finding)

    @property
    def may_be_pooled(self) -> bool:
        classes = Finding.NORMAL, Finding.PNEUMONIA
        return min(map(self.patients, classes)) >= MIN_POOLED_PATIENTS

    def lacks(self, aim: Aim) -> str | None:
        sick = max(MIN_PATIENTS, calibration.patients_needed(aim.sensitivity))
        short = [
            f"{counted(needed - self.patients(finding), 'more patient')} {words}"
            for finding, needed, words in (
                (Finding.PNEUMONIA, sick, "with pneumonia"),
                (Finding.NORMAL, MIN_PATIENTS, "with a normal film"),
            )
            if self.patients(finding) < needed
        ]
        return f"It needs {' and '.join(short)}." if short else None


@dataclass(frozen=True)
class Fit:
    group: Group
    point: LocalPoint | None
    shortfall: str | None
    """Why there is no point."""
    cross_validated: list[Answered]
    """Each film, answered by a fit that never saw its patient."""


def groups(rule: Rule, cases: Sequence[Case], aim: Aim) -> Iterator[Group]:
    """By age band and machine. A band's machines with too few cases each are taken together."""
    by_band = defaultdict[AgeBand, dict[str | None, list[Case]]](lambda: defaultdict(list))
    for case in frontal(cases):
        by_band[band_of(rule, case)][case.film.known.machine].append(case)
    for band in filter(by_band.__contains__, AgeBand):
        alone = [Group(band, [name], own) for name, own in by_band[band].items()]
        pooled = [group for group in alone if group.lacks(aim) and group.may_be_pooled]
        yield from (group for group in alone if not (group.lacks(aim) and group.may_be_pooled))
        if pooled:
            machines = [group.machines[0] for group in pooled]
            yield Group(band, machines, [case for group in pooled for case in group.cases])


def frontal(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.film.known.objection(case.measured) is None]


def band_of(rule: Rule, case: Case) -> AgeBand:
    return AgeBand.of(rule.age(case.measured, case.film.known))


def fit(group: Group, aim: Aim) -> Fit:
    if lacking := group.lacks(aim):
        return Fit(group, None, lacking, [])
    sick = sum(case.film.finding.target for case in group.cases)
    prevalence = aim.prevalence or sick / len(group.cases)
    answers = []
    for fold in _folds(group.cases):
        others = [case for case in group.cases if case.film.patient not in fold]
        line = calibrate(others, aim.sensitivity, prevalence)
        answers += [Answered(case, line) for case in group.cases if case.film.patient in fold]

    line = calibrate(group.cases, aim.sensitivity, prevalence)
    # The AUC needs no fit, and the folds' differing cuts would only blur it.
    auc = metrics_of([Answered(case, line) for case in group.cases]).auc or 0
    if auc < criteria.MIN_AUC:
        poor = f"Its AUC of {auc:.3f} is below {criteria.MIN_AUC}, which no threshold can mend."
        return Fit(group, None, poor, answers)
    if unlike := _unlike_machine(group, answers, aim):
        return Fit(group, None, unlike, answers)
    points = [case.measured.point for case in group.cases if case.measured.point is not None]
    point = LocalPoint(
        ages=group.band.ages,
        machines=group.machines,
        calibration=line,
        metrics=replace(metrics_of(answers), auc=auc),
        evidence="this hospital's own patients, cross-validated",
        sensitivity=aim.sensitivity,
        source=aim.source,
        prevalence=prevalence,
        prevalence_stated=aim.prevalence is not None,
        centre=centre_of(points) if points else None,
    )
    return Fit(group, point, None, answers)


def _unlike_machine(group: Group, answers: Sequence[Answered], aim: Aim) -> str | None:
    for name in group.machines if group.machines[1:] else []:
        found = metrics_of(
            [each for each in answers if each.case.film.known.machine == name]
        ).recall
        if (found or 0) < aim.sensitivity - POOLED_SENSITIVITY_LOSS:
            return (
                f"One threshold would miss too many pneumonias on {machine(name)}. Each machine "
                f"needs {MIN_PATIENTS} patients of each class for its own."
            )
    return None


def calibrate(cases: Sequence[Case], sensitivity: float, prevalence: float) -> Calibration:
    tally = Tally.by_finding([e.log_odds for e in cases], [e.film.finding for e in cases])
    patients = _patients(cases, Finding.PNEUMONIA)
    return Calibration.fit(tally, sensitivity, patients).at_prevalence(prevalence)


def _patients(cases: Sequence[Case], finding: Finding) -> int:
    return len({case.film.patient for case in cases if case.film.finding == finding})


def _folds(cases: Sequence[Case]) -> list[set[str]]:
    """Whole patients, with the same share of pneumonia in each fold, and the same every time."""
    sick = {case.film.patient for case in cases if case.film.finding == Finding.PNEUMONIA}
    patients = sorted(
        {case.film.patient for case in cases},
        key=lambda patient: (patient in sick, hashlib.sha256(patient.encode()).digest()),
    )
    return [set(patients[first::FOLDS]) for first in range(FOLDS)]
