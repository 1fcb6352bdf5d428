"""Giving a version the local operating points that the served one has, fitted afresh."""

from app.core.database import THE_NODE
from app.core.node import Node
from app.models import local_points, registry
from app.models.serving import Rule
from app.models.version import LocalPoint, ModelVersion
from app.validation import fitting
from app.validation.cases import Source, StoredFilms
from app.validation.fitting import Aim, Fit, Group
from ml.progress import Progress, ignore_progress
from ml.scope.age_bands import AgeBand


def carry_over(
    node: Node, version: ModelVersion, by: str = THE_NODE, progress: Progress = ignore_progress
) -> list[str]:
    """Returns a sentence for each point that could not be refitted."""
    with node.transaction(by) as session:
        served = registry.served(session)
        if served is None or served.id == version.id:
            return []
        local_points.withdraw_outdated(session, node, version.id, served.id)
        rule = Rule(session, node, version)
        wanted = local_points.in_force(session, node, served.id).values()
        own = local_points.standing(session, node, version.id).values()
    has = {(point.ages, machine) for point in own for machine in point.machines}
    missing = [p for p in wanted if any((p.ages, machine) not in has for machine in p.machines)]
    fits = [_refit(node, rule, point, progress) for point in missing]
    if points := [fit.point for fit in fits if fit.point]:
        with node.transaction(by) as session:
            local_points.apply(session, version.id, points, "refitted operating points")
    return [
        f"The local threshold for {fit.group.name}, could not be refitted. {fit.shortfall}"
        for fit in fits
        if fit.shortfall
    ]


def _refit(node: Node, rule: Rule, point: LocalPoint, progress: Progress) -> Fit:
    """On the films that the admin chose or, if too few of those are left, on all."""
    sensitivity, prevalence, chosen = point.asked
    aim = Aim(sensitivity=sensitivity, prevalence=prevalence, source=Source(chosen))
    band = AgeBand.of(point.ages[0])
    for source in dict.fromkeys([aim.source, Source.ALL]):
        films = StoredFilms.to_judge(node, [rule.version], source)
        cases = [
            case
            for case in fitting.frontal(films.measured(node, rule.version, progress).cases)
            if fitting.band_of(rule, case) == band and case.film.known.machine in point.machines
        ]
        if not (group := Group(band, point.machines, cases)).lacks(aim):
            break
    return fitting.fit(group, aim)
