"""The gate between an aggregate and the radiologists: how it is read, for whom, and whether."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from app.core.formats import counted
from app.models.version import ModelVersion
from app.protocol.messages import Scores
from app.protocol.reports import Gate, Results, SiteResult
from ml.evaluation import criteria
from ml.evaluation.calibration import Calibration
from ml.evaluation.criteria import MIN_AUC, MIN_SITE_CASES, Metric
from ml.evaluation.metrics import Metrics, Tally
from ml.scope.populations import Population, Scope

MIN_CASES = 30
"""Of each class over all the sites, both to fit the threshold and to judge it."""
MIN_TRAINING_IMAGES = 200
"""To displace a version. With fewer, a better score is likelier luck than learning."""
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
    calibration: Calibration
    scope: Scope
    results: Results
    objection: str | None
    """Why the aggregate may not be served, if there is a reason."""


def judge(
    all_scores: Mapping[str, Scores],
    promoted: ModelVersion | None,
    references: Iterable[Population],
    turnout: Turnout,
    gate: Gate,
) -> GateDecision:
    """`all_scores` are by site."""
    swapped = _with_swapped_labels(all_scores)
    scores = {name: each for name, each in all_scores.items() if name not in swapped}
    # A site where the network cannot rank films would drag the threshold down for all.
    ranking = [each for each in scores.values() if _auc(each) >= MIN_AUC]
    fitting = Tally.total(each.calibration for each in ranking or scores.values())
    calibration = Calibration.fit(fitting)

    def pooled(names: Collection[str]) -> tuple[Metrics | None, Metrics | None]:
        if not names:
            return None, None
        new = Tally.total(scores[name].candidate for name in names).metrics(calibration.cut)
        old = Tally.total(filter(None, (scores[name].baseline for name in names)))
        return new, old.metrics(promoted.calibration.cut) if promoted else None

    sites = [
        _site_result(name, each, calibration, promoted, name in swapped)
        for name, each in all_scores.items()
    ]
    populations = {name: each.population(name) for name, each in all_scores.items()}
    covered = [populations[site.site] for site in sites if site.shortfall is None]
    scope = Scope.of(covered, [*references, *populations.values()])

    # The sites whose films are answered today, and those whose films would be.
    before = {n for n in scores if promoted and promoted.scope.covers_population(populations[n])}
    answered = [n for n in scores if n in before or scope.covers_population(populations[n])]

    owed = [populations[name] for name in sorted(before)]
    owed += _possibly_a_members(promoted, turnout, len(all_scores))

    candidate, baseline = pooled(answered or scores)
    if candidate is None:
        objection: str | None = "No hospital could validate it."
    else:
        objection = (
            _no_quorum(len(scores), turnout.validators, gate)
            or criteria.too_few("Validation", candidate.cases, MIN_CASES)
            or criteria.below_floor(candidate)
            or criteria.too_few("Calibration", fitting.cases, MIN_CASES)
            or _too_little_training(turnout.training_images, promoted)
            or _no_cover(scope)
            or _lost_cover(scope, owed)
            or _no_gain(*pooled(sorted(before)), gate, extends_cover=len(answered) > len(before))
            or _loss_at_a_site(site for site in sites if site.site in before)
        )
    everywhere, _ = pooled(scores)
    loss = everywhere.loss if everywhere else None
    results = Results(validation=candidate, baseline=baseline, by_site=sites, loss=loss, gate=gate)
    return GateDecision(calibration, scope, results, objection)


def _auc(scores: Scores) -> float:
    return Metric.AUC.of(scores.candidate.metrics(cut=0))


def _with_swapped_labels(scores: Mapping[str, Scores]) -> set[str]:
    """A network that most hospitals find good is not wrong on nearly every film at one."""
    if sum(_auc(each) >= MIN_AUC for each in scores.values()) <= len(scores) / 2:
        return set()
    return {
        name
        for name, each in scores.items()
        if min(each.candidate.cases) >= MIN_SITE_CASES and _auc(each) < SWAPPED_AUC
    }


def _site_result(
    name: str,
    scores: Scores,
    calibration: Calibration,
    promoted: ModelVersion | None,
    swapped: bool,
) -> SiteResult:
    metrics = scores.candidate.metrics(calibration.cut)
    shortfall = criteria.too_few("Covering a hospital", metrics.cases, MIN_SITE_CASES)
    if swapped:
        shortfall = "Its labels look swapped, so its scores are set aside."
    return SiteResult(
        site=name,
        metrics=metrics,
        baseline=promoted and scores.baseline and scores.baseline.metrics(promoted.calibration.cut),
        shortfall=shortfall or criteria.below_floor(metrics),
        labels_swapped=swapped,
    )


def _no_quorum(validated: int, validators: int, gate: Gate) -> str | None:
    if validated >= (needed := math.ceil(round(gate.quorum * validators, 9))):
        return None
    return f"It needs validating at {counted(needed, 'hospital')}, and {validated} did so."


def _too_little_training(images: int, promoted: ModelVersion | None) -> str | None:
    if images >= MIN_TRAINING_IMAGES or not (promoted and promoted.scope.covered):
        return None
    return f"Replacing a version takes {MIN_TRAINING_IMAGES} training images, and it had {images}."


def _no_cover(scope: Scope) -> str | None:
    if scope.covered:
        return None
    return f"No one hospital met the floor on {MIN_SITE_CASES} cases of each class."


def _possibly_a_members(
    promoted: ModelVersion | None, turnout: Turnout, validated: int
) -> list[Population]:
    """Others' patients, such as the shipped model's, may be like those of a site that is away."""
    covered = promoted.scope.covered if promoted else []
    if validated < turnout.validators:
        return covered
    return [population for population in covered if population.name in turnout.members]


def _lost_cover(scope: Scope, owed: Iterable[Population]) -> str | None:
    for population in owed:
        if not scope.covers_population(population):
            return f"It would no longer cover the patients of {population.name}."
    return None


def _no_gain(
    candidate: Metrics | None, promoted: Metrics | None, gate: Gate, extends_cover: bool
) -> str | None:
    """On the patients covered so far. Covering more of them is a gain in itself."""
    if candidate is None or promoted is None:
        return None
    if loss := criteria.any_loss(candidate, promoted):
        return loss
    gain = gate.metric.of(candidate) - gate.metric.of(promoted)
    if round(gain, 9) >= (0 if extends_cover else gate.margin):
        return None
    change = f"Its {gate.metric.text} differs from the served version's by {gain:+.4f}"
    return f"{change}, and the margin is {gate.margin:g}."


def _loss_at_a_site(sites: Iterable[SiteResult]) -> str | None:
    for site in sites:
        if site.baseline and (loss := criteria.clear_loss(site.metrics, site.baseline)):
            return f"It is worse at {site.site}. {loss}"
    return None
