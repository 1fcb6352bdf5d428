import numpy as np
import pytest

from app.hub.gate import Turnout, judge
from app.models.version import ModelVersion
from app.protocol.messages import Scores
from app.protocol.reports import Gate
from ml.evaluation import criteria
from ml.evaluation.calibration import Calibration
from ml.evaluation.metrics import Tally
from tests.support.scripted_hub import cohort, tally

GOOD = tally(100, false_alarms=2, missed=2)
GUESSING = Tally.of([-4, 4] * 100, [0] * 100 + [1] * 100)


def site(candidate=None, baseline=GOOD, **other_bands):
    bands = {"young_child": (candidate, baseline)} if candidate else {}
    cohorts = {band: cohort(*pair) for band, pair in (bands | other_bands).items()}
    return Scores.model_validate({"cohorts": cohorts})


def decision(served=None, members=(), validators=1, gate=None, **sites):
    return judge(sites, served, Turnout(members, validators, 1000), gate or Gate())


def serving(**sites):
    first = decision(**sites)
    details = {"weights": "0" * 64, "input_size": 64, "origin": "", "parent": None, "metrics": None}
    fitted = {"calibration": first.calibration, "operating_points": first.points}
    return ModelVersion(scope=first.scope, **fitted, **details)


SERVED = serving(North=site(GOOD))


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (tally(29), "children of 1 to 5: Validation needs 30 cases of each class"),
        (GUESSING, "AUC of 0.500 is below the minimum"),
        (tally(100, missed=6), "sensitivity of 0.9400 is more than 0.02 below"),
        (tally(100, false_alarms=4, missed=2), "AUC of 0.9408 is more than 0.01 below the served"),
    ],
)
def test_each_condition_holds_a_version_back(candidate, reason):
    assert reason in decision(SERVED, North=site(candidate)).objection


def test_a_loss_within_the_margins_or_a_first_version_passes():
    judged = decision(SERVED, North=site(tally(200, 4, 5), tally(200, 4, 4)))

    assert 0.001 < judged.results.baseline.auc - judged.results.validation.auc < 0.01
    assert judged.objection is None
    assert decision(North=site(tally(30), baseline=None)).objection is None


def test_sensitivity_is_not_traded_for_specificity_at_the_same_auc():
    sick = np.arange(20_000) % 2
    scores = Tally.of(np.random.default_rng(0).normal(3.6 * sick), sick)
    keen = SERVED.points[0].model_copy(update={"calibration": Calibration(cut=1.0)})
    served = ModelVersion.model_validate(dict(SERVED) | {"operating_points": [keen]})
    results = decision(served, North=site(scores, scores)).results

    assert (results.baseline.recall, results.baseline.specificity) == pytest.approx(
        (0.995, 0.84), abs=0.01
    )
    assert results.validation.recall > 0.98
    assert "sensitivity" in criteria.inferiority(scores.metrics(2.5), results.baseline)
    assert "sensitivity" in criteria.clear_loss(
        tally(15, missed=2).metrics(0), tally(15).metrics(0)
    )


def test_each_age_band_is_covered_by_its_own_evidence_at_its_own_threshold():
    higher = Tally.of([2] * 40 + [8] * 40, [0] * 40 + [1] * 40)
    before, after = (
        decision(SERVED, North=site(GOOD), Adults=site(adult=(result, GUESSING)))
        for result in (GUESSING, higher)
    )

    assert (before.objection, before.scope.ages) == (None, [(1, 5)])
    assert before.results.validation.cases == (100, 100)
    assert (after.objection, after.scope.ages) == (None, [(1, 5), (18, 130)])
    assert after.points[0].calibration.cut < 4 < after.points[1].calibration.cut
    assert [len(after.scope.centres(age)) for age in (0, 3, 12, 40)] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("cases", "band", "covered"), [(10, "older_child", 2), (9, "older_child", 1), (10, "infant", 1)]
)
def test_a_small_band_is_covered_only_at_the_threshold_of_the_band_beside_it(cases, band, covered):
    judged = decision(North=site(adult=(GOOD, None), **{band: (tally(cases), None)}))

    assert len(judged.points) == covered
    assert len({point.calibration for point in judged.points}) == 1


def test_other_findings_are_reported_and_do_not_count_against_the_floor():
    with_others = Tally.total([GOOD, Tally.of([4] * 60 + [-4] * 40, [0] * 100, is_other=True)])
    judged = decision(North=site(with_others, None))
    [point] = judged.points

    assert (judged.objection, point.metrics.specificity) == (None, 0.98)
    assert (point.metrics.other_flagged, point.metrics.other_findings) == (60, 100)


def test_a_gain_on_new_patients_cannot_hide_a_loss_on_covered_ones():
    judged = decision(SERVED, North=site(tally(100, 5, 2)), Adults=site(adult=(GOOD, GUESSING)))

    assert "below the served" in judged.objection


def test_a_failing_site_still_counts_if_its_films_would_be_answered():
    assert (
        "below the minimum"
        in decision(North=site(GOOD, None), South=site(GUESSING, None)).objection
    )


def test_a_member_that_missed_validation_does_not_lose_its_cover():
    adults = site(adult=(GOOD, GUESSING))

    assert (
        "no longer be validated for the patients of North"
        in decision(SERVED, {"North"}, Adults=adults).objection
    )
    assert decision(SERVED, members={"Adults"}, Adults=adults).objection is None


def test_half_of_the_sites_that_can_validate_must():
    assert decision(validators=2, North=site(GOOD, None)).objection is None
    assert (
        "validating at 2 hospitals, and 1 did"
        in decision(validators=3, North=site(GOOD, None)).objection
    )


def test_the_named_metric_must_gain_its_margin():
    def objection(**gate):
        return decision(SERVED, gate=Gate(**gate), North=site(tally(100, false_alarms=2))).objection

    assert objection(metric="sensitivity", margin=0.02) is None
    assert "by +0.0200, and the margin is 0.03" in objection(metric="sensitivity", margin=0.03)
    assert "specificity differs" in objection(metric="specificity", margin=0.01)


@pytest.mark.parametrize(("missed", "is_clear"), [(1, False), (9, True)])
def test_a_gain_overall_cannot_hide_a_clear_loss_at_one_site(missed, is_clear):
    large = site(tally(2000), tally(2000, false_alarms=100, missed=100))
    judged = decision(SERVED, North=large, South=site(tally(100, missed=missed), tally(100)))

    assert judged.results.validation.auc > judged.results.baseline.auc
    assert (judged.objection or "").startswith("It is worse at South.") == is_clear


def test_labels_count_as_swapped_only_against_a_majority():
    swapped = site(Tally(GOOD.pneumonia, GOOD.normal, 900.0), None)

    assert decision(A=site(GOOD, None), B=site(GOOD, None), C=swapped).objection is None
    assert "below the minimum" in decision(A=site(GOOD, None), C=swapped).objection


def test_a_collapse_in_a_small_covered_band_holds_a_version_back():
    served = serving(North=site(GOOD, adult=(GOOD, None)))
    guessing = Tally.of([-4, 4] * 24, [0] * 24 + [1] * 24)

    assert "For adults" in decision(served, North=site(GOOD, adult=(guessing, tally(24)))).objection
