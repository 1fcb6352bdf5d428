"""The gate: whom an aggregate covers, at which thresholds, and whether it is promoted."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from app.core.formats import BANDS, counted
from app.hub import bands
from app.hub.bands import Band
from app.models.ages import overlap
from app.models.version import ModelVersion, OperatingPoint
from app.protocol.messages import Scores
from app.protocol.reports import Gate, Results, SiteResult
from ml.evaluation import criteria
from ml.evaluation.calibration import Calibration
from ml.evaluation.criteria import MIN_AUC, MIN_CASES, MIN_SITE_CASES, MIN_TRAINING_IMAGES
from ml.evaluation.metrics import Metrics, Tally
from ml.scope.age_bands import AgeBand
from ml.scope.populations import Population, Scope

SWAPPED_AUC = 0.25
"""Below this, films are ranked the wrong way round."""


@dataclass(frozen=True)
class Turnout:
    members: Collection[str]
    """Every site's name, whether or not it validated."""
    validators: int
    """How many of them have the patients to validate."""
    training_images: int


@dataclass(frozen=True)
class GateDecision:
    points: list[OperatingPoint]
    scope: Scope
    results: Results
    objection: str | None
    """Why the aggregate is not promoted, if there is a reason."""

    @property
    def calibration(self) -> Calibration:
        return self.points[0].calibration if self.points else Calibration()


def judge(
    all_scores: Mapping[str, Scores], promoted: ModelVersion | None, turnout: Turnout, gate: Gate
) -> GateDecision:
    """`all_scores` are by site."""
    swapped = _with_swapped_labels(all_scores)
    scores = {site: each for site, each in all_scores.items() if site not in swapped}
    by_band = bands.fit(scores, promoted)
    covered = {band: each for band, each in by_band.items() if each.shortfall is None}
    # Where the promoted version answers today, and there are the cases to compare with it.
    compared = {
        band: each
        for band, each in by_band.items()
        if each.baseline and (band in covered or min(each.metrics.cases) >= MIN_SITE_CASES)
    }

    objection = (
        _no_quorum(len(scores), turnout.validators, gate)
        or _no_cover(by_band, covered)
        or _too_little_training(turnout.training_images, promoted)
        or next(_losses(compared), None)
        or _lost_member(promoted, covered, turnout.members)
        or _no_gain(compared.values(), gate, extends_cover=bool(covered.keys() - compared.keys()))
    )
    shown = list((covered | compared or by_band).values())
    baselines = [each.baseline for each in shown if each.baseline]
    results = Results(
        validation=Metrics.pooled([each.metrics for each in shown]) if shown else None,
        baseline=Metrics.pooled(baselines) if shown and len(baselines) == len(shown) else None,
        by_site=[
            *_site_results(by_band),
            *(_set_aside(site, all_scores[site]) for site in swapped),
        ],
        loss=Tally.total(map(_all_ages, scores.values())).metrics(cut=0).loss,
        gate=gate,
    )
    points = [_point(band, each) for band, each in covered.items()]
    return GateDecision(points, Scope(list(_populations(covered))), results, objection)


def _point(band: AgeBand, fitted: Band) -> OperatingPoint:
    sites = list(fitted.cohorts)
    whose = " and ".join(sites) if len(sites) <= 2 else counted(len(sites), "hospital")
    return OperatingPoint(
        ages=band.ages,
        calibration=fitted.calibration,
        metrics=fitted.metrics,
        evidence=f"the held-back patients of {whose}",
    )


def _populations(covered: Mapping[AgeBand, Band]) -> Iterator[Population]:
    for band, fitted in covered.items():
        for site, cohort in fitted.cohorts.items():
            if bands.can_rank(cohort.candidate):
                yield Population(site, cohort.candidate.images, cohort.centre, band.ages)


def _site_results(by_band: Mapping[AgeBand, Band]) -> Iterator[SiteResult]:
    for band, fitted in by_band.items():
        for site in fitted.cohorts:
            there = fitted.at(site)
            figures = {"metrics": there.metrics, "baseline": there.baseline}
            yield SiteResult(site=site, age_band=band, shortfall=there.shortfall, **figures)


def _all_ages(scores: Scores) -> Tally:
    return Tally.total(cohort.candidate for cohort in scores.cohorts.values())


def _with_swapped_labels(scores: Mapping[str, Scores]) -> list[str]:
    """A network that most hospitals find good is not wrong on nearly every film at one."""
    results = {site: _all_ages(each).metrics(cut=0) for site, each in scores.items()}
    if sum((each.auc or 0) >= MIN_AUC for each in results.values()) <= len(scores) / 2:
        return []
    return [
        site
        for site, each in results.items()
        if min(each.cases) >= MIN_SITE_CASES and (each.auc or 0) < SWAPPED_AUC
    ]


def _set_aside(site: str, scores: Scores) -> SiteResult:
    why = "Its labels look swapped, so its scores are set aside."
    metrics = _all_ages(scores).metrics(cut=0)
    return SiteResult(site=site, metrics=metrics, shortfall=why, labels_swapped=True)


def _no_quorum(validated: int, validators: int, gate: Gate) -> str | None:
    if not validated:
        return "No hospital could validate it."
    if validated >= (needed := math.ceil(round(gate.quorum * validators, 9))):
        return None
    return f"It needs validating at {counted(needed, 'hospital')}, and {validated} did so."


def _no_cover(by_band: Mapping[AgeBand, Band], covered: Mapping[AgeBand, Band]) -> str | None:
    if covered:
        return None
    largest = max(by_band, key=lambda band: by_band[band].metrics.images)
    return _for(largest, by_band[largest].shortfall)


def _too_little_training(images: int, promoted: ModelVersion | None) -> str | None:
    if images >= MIN_TRAINING_IMAGES or not (promoted and promoted.scope.covered):
        return None
    return f"Replacing a version takes {MIN_TRAINING_IMAGES} training images, and it had {images}."


def _losses(compared: Mapping[AgeBand, Band]) -> Iterator[str]:
    """A small band is judged as a single hospital is, with room for chance."""
    for band, fitted in compared.items():
        new, old = fitted.metrics, fitted.baseline
        assert old
        if min(new.cases) >= MIN_CASES:
            loss = fitted.shortfall or criteria.inferiority(new, old)
        else:
            loss = criteria.clear_loss(new, old)
        if loss:
            yield _for(band, loss)
        for site in fitted.cohorts:
            there = fitted.at(site)
            if there.baseline and (loss := criteria.clear_loss(there.metrics, there.baseline)):
                yield f"It is worse at {site}. {_for(band, loss)}"


def _lost_member(
    promoted: ModelVersion | None, covered: Mapping[AgeBand, Band], members: Collection[str]
) -> str | None:
    """A member that was away, or has too few cases now, must not lose all its answers."""
    earlier = [each for each in promoted.scope.covered if each.name in members] if promoted else []
    kept = {each.name for each in earlier if any(overlap(each.ages, b.ages) for b in covered)}
    lost = next((each.name for each in earlier if each.name not in kept), None)
    return lost and f"It would no longer be validated for the patients of {lost}."


def _no_gain(compared: Collection[Band], gate: Gate, extends_cover: bool) -> str | None:
    """Only if the operator asks for a gain. Covering more patients is one in itself."""
    if not gate.margin or extends_cover or not compared:
        return None
    new = Metrics.pooled([each.metrics for each in compared])
    old = Metrics.pooled([each.baseline for each in compared if each.baseline])
    if round(gain := gate.metric.of(new) - gate.metric.of(old), 9) >= gate.margin:
        return None
    change = f"Its {gate.metric.text} differs from the promoted version's by {gain:+.4f}"
    return f"{change}, and the margin is {gate.margin:g}."


def _for(band: AgeBand, objection: str | None) -> str:
    return f"For {BANDS[band]}: {objection}"
