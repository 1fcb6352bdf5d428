"""A node's own check of a promoted version: on its labelled films, and on what it answers now."""

import pytest

from app.core.settings import Settings
from app.models import registry
from app.operations.startup import open_node
from app.site import adoption
from app.validation import comparison
from ml.scope.age_bands import AgeBand
from tests.support import films
from tests.support.classifiers import score_with, serve, version_of, written_score
from tests.support.labelled_sets import write_scored_set
from tests.support.nodes import import_folder, predict, problem_of
from tests.support.scripted_hub import ScriptedHub, promote, tally, work_off

CHILDREN, EVERYONE = [AgeBand.YOUNG_CHILD], [AgeBand.YOUNG_CHILD, AgeBand.ADULT]


def newest(admin):
    return admin.get("/api/lineage").json()[0]


@pytest.mark.parametrize(
    ("new", "old", "outcome"),
    [
        (tally(200, missed=2), tally(200), None),
        (
            tally(200, missed=26),
            tally(200, false_alarms=30, missed=2),
            "sensitivity of 0.8700 is clearly",
        ),
        (tally(200, missed=40), None, "below the minimum"),
        (tally(200, false_alarms=50), tally(200, false_alarms=80), None),
    ],
)
def test_what_keeps_a_version_out(new, old, outcome):
    objection = comparison.objection(new.metrics(0), old and old.metrics(0))

    assert outcome in objection if outcome else objection is None


@pytest.mark.parametrize(("name", "standing"), [("as good", "serving"), ("blind", "declined_here")])
def test_a_node_with_cases_adopts_only_what_passes_on_them(node, admin, tmp_path, name, standing):
    score_with(node, lambda v, pixels: -5 if v.origin == "blind" else written_score(v, pixels))
    promote(node, version_of(node, "old"))
    assert "not tried here" in newest(admin)["trial"]["outcome"]
    import_folder(node, write_scored_set(tmp_path / "films", 12))
    promote(node, version_of(node, name))

    assert newest(admin)["standing"] == standing
    assert newest(admin)["trial"]["baseline"]["pneumonia_cases"] == 12


@pytest.mark.parametrize(("age", "standing"), [(3, "serving"), (40, "needs_approval")])
def test_no_version_narrows_what_a_node_answers_without_approval(node, admin, age, standing):
    score_with(node, written_score)
    old = serve(node, version_of(node, "old", EVERYONE))
    predict(admin, films.film(), age_years=age).raise_for_status()
    new = promote(node, version_of(node, "children only", CHILDREN))

    assert newest(admin)["standing"] == standing
    assert problem_of(admin.post(f"/api/models/{old}/approval")) == (409, "nothing_to_approve")
    if standing == "needs_approval":
        assert "refuse 1 of the last 1 films answered of adults" in admin.get("/models").text
        assert predict(admin, films.film()).json()["model_version"] == old
        assert admin.post(f"/api/models/{new}/approval").json()["id"] == new
        assert problem_of(predict(admin, films.film())) == (422, "out_of_scope")
        assert promote(node, version_of(node, "next", CHILDREN)) == newest(admin)["id"]
        assert newest(admin)["standing"] == "serving"


@pytest.mark.parametrize(("state", "moves"), [("alone", True), ("pinned", False), ("a hub", False)])
def test_a_node_on_an_older_shipped_version_moves_to_the_new_one(make_node, state, moves):
    node, shipped = make_node(), registry.shipped()
    older = serve(node, version_of(node, "Shipped: an older one"))
    hub = ScriptedHub(node)
    if state == "pinned":
        hub.admin.put("/api/pin", json={"version": older}).raise_for_status()
    if state == "a hub":
        hub.add_site("North")

    upgraded = open_node(Settings(home=node.home, scope_check=False), to_serve=True)
    assert hub.admin.get("/api/models/served").json()["id"] == older
    while adoption.advance(upgraded):
        work_off(upgraded)
    assert hub.admin.get("/api/models/served").json()["id"] == (shipped.id if moves else older)


def test_a_study_deleted_during_the_check_does_not_decline_the_version(node, admin, tmp_path):
    def deleting(version, pixels):
        while doomed and version.origin == "new":
            admin.delete(f"/api/studies/{doomed.pop()['id']}")
        return written_score(version, pixels)

    score_with(node, deleting)
    import_folder(node, write_scored_set(tmp_path / "films", 14))
    doomed = admin.get("/api/studies?result=unread").json()["studies"][:3]
    serve(node, version_of(node, "old"))
    promote(node, version_of(node, "new"))

    assert (newest(admin)["standing"], doomed) == ("serving", [])
