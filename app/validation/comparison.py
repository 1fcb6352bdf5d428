"""A candidate against the served version, on this hospital's labelled films."""

from collections import defaultdict

from app.core.formats import BANDS
from app.models.serving import Rule
from app.models.version import LocalValidation
from app.validation import fitting
from app.validation.performance import Answered, metrics_of
from ml.evaluation import criteria
from ml.evaluation.criteria import MIN_SITE_CASES
from ml.evaluation.metrics import Metrics

NO_CASES = f"It was not tried here, which takes {MIN_SITE_CASES} unseen films of each class."


def judge(rule: Rule, new: list[Answered], old: list[Answered]) -> LocalValidation:
    """On the films that the candidate would answer, by age band, and by machine within one."""
    before = {answer.case.film: answer for answer in old}
    groups = defaultdict[str, list[Answered]](list)
    for answer in new:
        band = BANDS[fitting.band_of(rule, answer.case)]
        groups[band].append(answer)
        if name := answer.case.film.known.machine:
            groups[f"{band}, {name}"].append(answer)

    def both(answers: list[Answered]) -> tuple[Metrics, Metrics | None]:
        """Where the served version answers these films too, only the shared ones are compared."""
        shared = [answer for answer in answers if answer.case.film in before]
        if 2 * len(shared) <= len(answers):
            return metrics_of(answers), None
        return metrics_of(shared), metrics_of([before[each.case.film] for each in shared])

    results = {name: both(answers) for name, answers in groups.items()}
    results = {name: pair for name, pair in results.items() if min(pair[0].cases) >= MIN_SITE_CASES}
    if not results:
        return LocalValidation(passed=True, outcome=NO_CASES)
    failures = (f"For {name}: {why}" for name, pair in results.items() if (why := objection(*pair)))
    failure, (metrics, baseline) = next(failures, None), both(new)
    outcome = f"It {'failed' if failure else 'passed'} on this hospital's patients. {failure or ''}"
    return LocalValidation(
        passed=not failure, outcome=outcome.strip(), metrics=metrics, baseline=baseline
    )


def objection(candidate: Metrics, served: Metrics | None) -> str | None:
    """The floor does not keep out a version that improves on one which is below it too."""
    if served is None:
        return criteria.below_floor(candidate)
    floor = None if criteria.below_floor(served) else criteria.below_floor(candidate)
    return criteria.clear_loss(candidate, served) or floor
