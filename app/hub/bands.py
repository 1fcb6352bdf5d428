"""An aggregate's threshold and results in each age band, from the sites' summed scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from app.models import ages
from app.models.version import ModelVersion, OperatingPoint
from app.protocol.messages import CohortScores, Scores
from ml.evaluation import criteria
from ml.evaluation.calibration import Calibration
from ml.evaluation.criteria import MIN_AUC, MIN_CASES, MIN_SITE_CASES, Metric
from ml.evaluation.metrics import Metrics, Tally
from ml.scope.age_bands import AgeBand

KEPT_SENSITIVITY = 0.01
"""A new threshold finds at most this much less than the promoted version's does."""


@dataclass(frozen=True)
class Band:
    cohorts: Mapping[str, CohortScores]
    """By site."""
    calibration: Calibration
    has_threshold: bool
    earlier: OperatingPoint | None
    """The promoted version's, if that covers the band."""

    @property
    def metrics(self) -> Metrics:
        return Tally.total(each.candidate for each in self.cohorts.values()).metrics(
            self.calibration.cut
        )

    @property
    def baseline(self) -> Metrics | None:
        return _baseline(self.cohorts, self.earlier)

    @property
    def shortfall(self) -> str | None:
        """Why the aggregate does not cover the band."""
        needed = MIN_SITE_CASES if self.has_threshold else MIN_CASES
        too_few = criteria.too_few("Validation", self.metrics.cases, needed)
        return too_few or criteria.below_floor(self.metrics)

    def at(self, site: str) -> "Band":
        return replace(self, cohorts={site: self.cohorts[site]}, has_threshold=True)


def fit(scores: Mapping[str, Scores], promoted: ModelVersion | None) -> dict[AgeBand, Band]:
    """A band with too few cases for a threshold of its own tries that of the band next to it."""
    cohorts = {
        band: {site: each.cohorts[band] for site, each in scores.items() if band in each.cohorts}
        for band in AgeBand
    }
    earlier = {
        band: promoted.point_for(age) if promoted else None
        for band, age in ages.TYPICAL_AGES.items()
    }
    fitted = {band: _fit(band, own, earlier[band]) for band, own in cohorts.items() if own}
    with_cases = {band: line for band, (line, cases) in fitted.items() if min(cases) >= MIN_CASES}
    bands = {}
    for band, (own, _cases) in fitted.items():
        near = [other for other in reversed(with_cases) if ages.distance(band, other) <= 1]
        lender = band if band in near else next(iter(near), None)
        line = with_cases[lender] if lender else own
        bands[band] = Band(cohorts[band], line, lender is not None, earlier[band])
    return bands


def _fit(
    band: AgeBand, cohorts: Mapping[str, CohortScores], earlier: OperatingPoint | None
) -> tuple[Calibration, tuple[int, int]]:
    # A site where the network cannot rank films would drag the threshold down for all.
    ranking = {site: each for site, each in cohorts.items() if can_rank(each.candidate)} or cohorts
    tally, before = Tally.total(e.candidate for e in ranking.values()), _baseline(ranking, earlier)
    kept = Metric.SENSITIVITY.of(before) - KEPT_SENSITIVITY if before else 0
    line = Calibration.fit(tally, max(criteria.target_sensitivity(band), kept))
    # A few mislabelled films must not pull the threshold below most of the normal ones.
    return line.clearing(tally, criteria.MIN_SPECIFICITY), tally.cases


def can_rank(tally: Tally) -> bool:
    """A cohort with one class only cannot show otherwise."""
    auc = tally.metrics(cut=0).auc
    return auc is None or auc >= MIN_AUC


def _baseline(
    cohorts: Mapping[str, CohortScores], earlier: OperatingPoint | None
) -> Metrics | None:
    tallies = [each.baseline for each in cohorts.values() if each.baseline]
    return Tally.total(tallies).metrics(earlier.calibration.cut) if earlier and tallies else None
