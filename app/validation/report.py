"""The local validation report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from pydantic import BaseModel, Field

from app.core.formats import machine, percent
from app.models.serving import Rule
from app.models.version import LocalPoint
from app.validation import fitting
from app.validation.cases import Case, Sample
from app.validation.fitting import Aim, Fit
from app.validation.performance import Answered, Performance
from ml.evaluation.criteria import MIN_SPECIFICITY
from ml.evaluation.rates import Estimate
from ml.labels import Finding, Label
from ml.refusals import OutOfScope
from ml.scope.age_bands import AgeBand

TABLED_SENSITIVITIES = (0.8, 0.85, 0.9, 0.95, 0.97, 0.99)


class FilmResult(BaseModel):
    file: str
    study_id: str | None
    finding: Finding
    age_band: AgeBand
    machine: str | None
    view: str | None
    log_odds: float = Field(description="The network's own, before any calibration.")
    label: Label | None = Field(description="What the node answers now.")
    score: float | None = Field(description="Log-odds above the threshold, as in `/predict`.")
    probability: float | None
    refused: str | None


class ThresholdRow(BaseModel):
    target: float
    cut: float = Field(description="In the network's log-odds.")
    sensitivity: Estimate | None
    specificity: Estimate | None
    other_findings_flagged: Estimate | None
    ppv: Estimate | None
    npv: Estimate | None


class GroupReport(BaseModel):
    """What a local operating point would do for one group."""

    name: str
    age_band: AgeBand
    machines: list[str | None]
    patients: dict[Finding, int]
    shortfall: str | None = Field(description="Why no operating point can be fitted.")
    threshold: float | None
    cut: float | None
    cross_validated: Performance | None
    thresholds: list[ThresholdRow] = Field(description="On the films that they were fitted on.")
    point: LocalPoint | None = Field(exclude=True)

    @property
    def caution(self) -> str | None:
        cleared = self.cross_validated.specificity if self.point and self.cross_validated else None
        if cleared is None or cleared.value >= MIN_SPECIFICITY:
            return None
        return (
            f"It would flag {percent(1 - cleared.value)} of normal films. "
            "Ask for a lower sensitivity, or label more patients."
        )


class Report(BaseModel):
    model_version: str
    sensitivity: float
    prevalence: float | None
    films: int
    left_out: dict[str, int] = Field(description="By reason. These count in no figure.")
    refused: dict[Finding, dict[str, int]] = Field(description="By label, and then by reason.")
    answered: Performance = Field(description="With the operating points that hold now.")
    by_age_band: dict[str, Performance]
    by_machine: dict[str, Performance]
    by_view: dict[str, Performance]
    groups: list[GroupReport]
    applied: bool = False
    results: list[FilmResult] = Field(description="From the most wrongly answered to the refused.")

    @property
    def points(self) -> list[LocalPoint]:
        return [group.point for group in self.groups if group.point]


def write(rule: Rule, sample: Sample, aim: Aim) -> Report:
    answers, refusals = answer_all(rule, sample.cases)
    refused = defaultdict[Finding, Counter[str]](Counter)
    for case, reason in refusals:
        refused[case.film.finding][reason] += 1

    def by(key: Callable[[Case], str]) -> dict[str, Performance]:
        parts = defaultdict[str, list[Answered]](list)
        for answer in answers:
            parts[key(answer.case)].append(answer)
        return {name: Performance.of(parts[name], aim.prevalence) for name in sorted(parts)}

    bands = by(lambda case: fitting.band_of(rule, case))
    fits = (fitting.fit(group, aim) for group in fitting.groups(rule, sample.cases, aim))
    return Report(
        model_version=rule.version.id,
        sensitivity=aim.sensitivity,
        prevalence=aim.prevalence,
        films=len(sample.cases),
        left_out=sample.left_out,
        refused=refused,
        answered=Performance.of(answers, aim.prevalence),
        by_age_band={band: bands[band] for band in AgeBand if band in bands},
        by_machine=by(lambda case: machine(case.film.known.machine)),
        by_view=by(lambda case: case.film.known.view or "not recorded"),
        groups=[_group_report(each, aim) for each in fits],
        results=[
            *(_result(rule, each.case, each, None) for each in sorted(answers, key=_rightness)),
            *(_result(rule, case, None, reason) for case, reason in refusals),
        ],
    )


def answer_all(rule: Rule, cases: Sequence[Case]) -> tuple[list[Answered], list[tuple[Case, str]]]:
    """What the node would answer, and what it would refuse, with the reason."""
    answers, refusals = [], []
    for case in cases:
        try:
            answers.append(
                Answered(case, rule.decide(case.measured, case.film.known).point.calibration)
            )
        except OutOfScope as refusal:
            refusals.append((case, refusal.reason or refusal.code))
    return answers, refusals


def _rightness(answer: Answered) -> float:
    return answer.margin if answer.case.film.finding.target else -answer.margin


def _result(rule: Rule, case: Case, answer: Answered | None, refused: str | None) -> FilmResult:
    film = case.film
    return FilmResult(
        file=film.name,
        study_id=film.study_id,
        finding=film.finding,
        age_band=fitting.band_of(rule, case),
        machine=film.known.machine,
        view=film.known.view,
        log_odds=case.log_odds,
        label=answer and (Label.PNEUMONIA if answer.margin >= 0 else Label.NORMAL),
        score=answer and answer.calibration.slope * answer.margin,
        probability=answer and answer.probability,
        refused=refused,
    )


def _group_report(fit: Fit, aim: Aim) -> GroupReport:
    group, line = fit.group, fit.point and fit.point.calibration
    has_figures = bool(fit.cross_validated)
    targets = sorted({*TABLED_SENSITIVITIES, aim.sensitivity}) if has_figures else []
    return GroupReport(
        name=group.name,
        age_band=group.band,
        machines=group.machines,
        patients={finding: group.patients(finding) for finding in Finding},
        shortfall=fit.shortfall,
        threshold=line and line.threshold,
        cut=line and line.cut,
        cross_validated=Performance.of(fit.cross_validated, aim.prevalence)
        if has_figures
        else None,
        thresholds=[_threshold_row(group.cases, target, aim) for target in targets],
        point=fit.point,
    )


def _threshold_row(cases: Sequence[Case], target: float, aim: Aim) -> ThresholdRow:
    line = fitting.calibrate(cases, target, prevalence=0.5)
    figures = Performance.of([Answered(case, line) for case in cases], aim.prevalence)
    return ThresholdRow.model_validate({**dict(figures), "target": target, "cut": line.cut})
