"""What is missing before a round could be promoted, as far as this node can know."""

from collections import Counter

from sqlalchemy.orm import Session

from app.core.formats import BANDS, counted
from app.hub import members
from app.models import registry
from app.site.tables import Membership
from app.studies import cohorts
from app.studies.states import Verdict
from ml.evaluation.criteria import MIN_CASES, MIN_SITE_CASES, MIN_TRAINING_IMAGES
from ml.patients import HELD_BACK_PERCENT
from ml.scope.age_bands import AgeBand

_JUDGED = (Verdict.NORMAL, Verdict.PNEUMONIA)


def is_alone(session: Session) -> bool:
    return Membership.of(session).is_hub and not members.has_members(session)


def shortfalls(session: Session) -> list[str]:
    """A sentence for each. In a federation, the other hospitals' images count too."""
    alone, images, missing = is_alone(session), cohorts.training_images(session), []
    bands = cohorts.held_back_bands(session)
    if not alone and Membership.of(session).is_hub and not images and not bands:
        return _of_members(session)
    if needed := cohorts.training_patients_needed(session):
        missing.append(f"Training needs {counted(needed, 'more patient')}.")
    promoted = registry.promoted(session)
    if alone and promoted and promoted.scope.covered and images < MIN_TRAINING_IMAGES:
        more = counted(MIN_TRAINING_IMAGES - images, "more training image")
        missing.append(f"Replacing the served version needs {more}.")
    if needed := cohorts.held_back_patients_needed(session):
        missing.append(
            f"Validation needs {counted(needed, 'more held-back patient')} of one age band."
        )
    return missing + _too_few_cases(bands, MIN_CASES if alone else MIN_SITE_CASES, alone)


def _too_few_cases(bands: dict[AgeBand, Counter[Verdict]], needed: int, alone: bool) -> list[str]:
    def short(counts: Counter[Verdict]) -> dict[Verdict, int]:
        return {each: needed - counts[each] for each in _JUDGED if counts[each] < needed}

    nearest = min(bands, key=lambda band: sum(short(bands[band]).values()), default=None)
    if not (lacking := short(bands[nearest] if nearest else Counter())):
        return []
    more = " and ".join(f"{count} more {verdict}" for verdict, count in lacking.items())
    purpose = "Promoting a version" if alone else "Judging a version on this hospital's patients"
    whose = BANDS[nearest] if nearest else "one age band"
    return [
        f"{purpose} needs {more} held-back images of {whose}. About one labelled patient in "
        f"{100 // HELD_BACK_PERCENT} is held back."
    ]


def _of_members(session: Session) -> list[str]:
    sites = members.sites(session)
    able = {
        "train": any(s.can_train for s in sites),
        "validate": any(s.can_validate for s in sites),
    }
    return [f"No member has the patients to {task} yet." for task, can in able.items() if not can]
