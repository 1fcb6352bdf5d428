from dataclasses import asdict

import pytest

from app.hub.gate import Turnout, judge
from app.models.version import ModelVersion
from app.protocol.messages import Scores
from app.protocol.reports import Gate
from ml.evaluation.calibration import Calibration
from ml.evaluation.metrics import Tally
from ml.scope.populations import Scope
from tests.support.scripted_hub import scores, tally

GOOD = tally(100, false_alarms=5, missed=5)
GUESSING = Tally.of([-4, 4] * 100, [0] * 100 + [1] * 100)
ADULTS = {"centre": 0.4, "ages": (18, 90)}


def site(candidate, baseline=GOOD, **population):
    return Scores.model_validate(scores(candidate, baseline, **population))


def serving(**sites):
    scope = Scope([each.population(name) for name, each in sites.items()], [])
    details = {"weights": "0" * 64, "input_size": 64, "origin": "", "parent": None, "metrics": None}
    return ModelVersion(calibration=Calibration(), scope=scope, **details)


def verdict(served=None, members=(), validators=1, gate=None, **sites):
    return judge(sites, served, [], Turnout(members, validators, 1000), gate or Gate())


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (tally(29), "Validation needs 30 cases of each class"),
        (GUESSING, "AUC of 0.500 is below the floor"),
        (tally(100, missed=16), "sensitivity of 0.840 is below the floor"),
        (tally(100, false_alarms=21), "specificity of 0.790 is below the floor"),
        (tally(100, false_alarms=7, missed=5), "AUC of 0.9965 is below the served"),
        (tally(100, missed=13), "balanced accuracy of 0.9350 is below the served"),
    ],
)
def test_each_condition_holds_a_version_back(candidate, reason):
    assert reason in verdict(serving(North=site(GOOD)), North=site(candidate)).objection


def test_one_more_wrong_label_does_not_hold_back_a_version_that_ranks_better():
    better_ranking = site(tally(100, missed=11))
    judged = verdict(serving(North=site(GOOD)), North=better_ranking)

    assert judged.results.validation.auc > judged.results.baseline.auc
    assert judged.objection is None


def test_an_equal_or_a_first_version_passes():
    assert verdict(serving(North=site(GOOD)), North=site(GOOD)).objection is None
    assert verdict(North=site(tally(30), baseline=None)).objection is None


def test_the_threshold_comes_from_the_calibration_patients_alone():
    shifted = Tally.of([2] * 40 + [8] * 40, [0] * 40 + [1] * 40)
    fitted_high = scores(tally(40)) | {"calibration": asdict(shifted)}
    judged = verdict(North=Scores.model_validate(fitted_high))

    assert 5 < judged.calibration.cut < 8
    assert judged.results.validation.recall == 0


def test_a_population_is_covered_only_once_it_meets_the_floor():
    served, children = serving(North=site(GOOD)), site(GOOD)
    failing, passing = (site(result, GUESSING, **ADULTS) for result in (GUESSING, GOOD))

    before = verdict(served, North=children, Adults=failing)
    assert before.objection is None
    assert before.results.validation.cases == (100, 100)
    assert [each.name for each in before.scope.uncovered] == ["Adults"]
    assert before.scope.ages == [(1, 5)]

    after = verdict(served, North=children, Adults=passing)
    assert (after.objection, after.scope.ages) == (None, [(1, 5), (18, 90)])


def test_a_gain_on_new_patients_cannot_hide_a_loss_on_covered_ones():
    worse, new = site(tally(100, false_alarms=9, missed=9)), site(GOOD, GUESSING, **ADULTS)

    assert (
        "below the served" in verdict(serving(North=site(GOOD)), North=worse, Adults=new).objection
    )


def test_a_failing_site_still_counts_if_its_films_would_be_answered():
    judged = verdict(North=site(GOOD, None), South=site(GUESSING, None))

    assert "below the floor" in judged.objection


def test_a_member_that_missed_validation_does_not_lose_its_cover():
    served, adults = serving(North=site(GOOD)), site(GOOD, GUESSING, **ADULTS)

    assert (
        "no longer cover the patients of North"
        in verdict(served, {"North"}, Adults=adults).objection
    )
    assert verdict(served, members={"Adults"}, Adults=adults).objection is None
    one_is_away = verdict(served, {"Adults", "Children"}, validators=2, Adults=adults)
    assert "no longer cover" in one_is_away.objection


@pytest.mark.parametrize("covered_as", ["North", "The shipped model's"])
def test_a_member_keeps_its_cover_whatever_name_it_was_covered_under(covered_as):
    too_few, south = site(tally(9), tally(9)), site(GOOD, GUESSING, **ADULTS)
    served = serving(**{covered_as: site(GOOD)})
    judged = verdict(served, {"North", "South"}, validators=2, North=too_few, South=south)

    assert "no longer cover the patients of North" in judged.objection


def test_half_of_the_sites_that_can_validate_must():
    assert verdict(validators=2, North=site(GOOD, None)).objection is None
    assert (
        "validating at 2 hospitals, and 1 did"
        in verdict(validators=3, North=site(GOOD, None)).objection
    )


def test_the_named_metric_must_gain_its_margin():
    def objection(**gate):
        better = site(tally(100, false_alarms=5, missed=3))
        return verdict(serving(North=site(GOOD)), gate=Gate(**gate), North=better).objection

    assert objection(metric="sensitivity", margin=0.02) is None
    assert "by +0.0200, and the margin is 0.03" in objection(metric="sensitivity", margin=0.03)
    assert "specificity differs" in objection(metric="specificity", margin=0.01)


@pytest.mark.parametrize(("missed", "is_clear"), [(2, False), (12, True)])
def test_a_gain_overall_cannot_hide_a_clear_loss_at_one_site(missed, is_clear):
    large = site(tally(2000), tally(2000, false_alarms=100, missed=100))
    small = site(tally(100, missed=missed), tally(100))
    judged = verdict(serving(North=site(GOOD)), North=large, South=small)

    assert judged.results.validation.auc > judged.results.baseline.auc
    assert (judged.objection or "").startswith("It is worse at South.") == is_clear


def test_labels_count_as_swapped_only_against_a_majority():
    swapped = site(Tally(GOOD.pneumonia, GOOD.normal, 900.0), None)

    assert verdict(A=site(GOOD, None), B=site(GOOD, None), C=swapped).objection is None
    assert "below the floor" in verdict(A=site(GOOD, None), C=swapped).objection
