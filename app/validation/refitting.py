"""Giving a version the local operating points that the served one has, fitted afresh."""

from app.core.database import THE_NODE
from app.core.node import Node
from app.models import local_points, registry
from app.models.serving import Rule
from app.models.version import ModelVersion
from app.validation import fitting
from app.validation.cases import StoredFilms
from app.validation.fitting import Aim, Group
from ml.progress import Progress, ignore_progress
from ml.scope.age_bands import AgeBand


def carry_over(
    node: Node, version: ModelVersion, by: str = THE_NODE, progress: Progress = ignore_progress
) -> list[str]:
    """Returns a sentence for each point that could not be refitted."""
    with node.transaction() as session:
        served, rule = registry.served(session), Rule(session, node, version)
        wanted = local_points.in_force(session, node, served.id).values() if served else []
        own = local_points.standing(session, node, version.id).values()
    has = {(point.ages, machine) for point in own for machine in point.machines}
    missing = [p for p in wanted if any((p.ages, machine) not in has for machine in p.machines)]
    if not missing:
        return []

    sample = StoredFilms.to_judge(node, [version]).measured(node, version, progress)
    fits = []
    for point in missing:
        band = AgeBand.of(point.ages[0])
        cases = [
            case
            for case in fitting.frontal(sample.cases)
            if fitting.band_of(rule, case) == band and case.film.known.machine in point.machines
        ]
        prevalence = point.prevalence if point.prevalence_stated else None
        aim = Aim(sensitivity=point.sensitivity, prevalence=prevalence)
        fits.append(fitting.fit(Group(band, point.machines, cases), aim))
    if points := [fit.point for fit in fits if fit.point]:
        with node.transaction(by) as session:
            local_points.apply(session, version.id, points, "refitted operating points")
    return [
        f"The local threshold for {fit.group.name}, could not be refitted. {fit.shortfall}"
        for fit in fits
        if fit.shortfall
    ]
