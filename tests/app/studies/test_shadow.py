"""Shadow mode gives a result away nowhere, and measures agreement blind."""

import re

import pytest

from tests.support import films
from tests.support.classifiers import score_with, scored_pixels, serve, version_of, written_score
from tests.support.nodes import label, predict, problem_of


@pytest.fixture
def node(make_node, database_url):
    node = make_node(database_url=database_url)
    score_with(node, written_score)
    serve(node, version_of(node, "first"))
    return node


@pytest.fixture
def hidden(admin):
    """A negative, a positive and another negative, in the order sent."""
    admin.put("/api/shadow", json={"on": True}).raise_for_status()
    sent = [
        predict(admin, films.encode(scored_pixels(s, n))) for n, s in enumerate((-3.3, 7.7, -5))
    ]
    assert {problem_of(each) for each in sent} == {(409, "result_hidden")}
    return [each.json()["id"] for each in sent]


def listed(admin, **filters):
    return [each["id"] for each in admin.get("/api/studies", params=filters).json()["studies"]]


def test_nothing_tells_a_hidden_positive_from_a_negative(admin, hidden):
    positive = hidden[1]
    study = admin.get(f"/api/studies/{positive}").json()

    assert (study["result"], study["predictions"]) == ("hidden", [])
    assert (listed(admin), listed(admin, result="pneumonia")) == (hidden, [])
    for part in ("heatmap", "activation"):
        assert problem_of(admin.get(f"/api/studies/{positive}/{part}")) == (409, "result_hidden")
    for path in (f"/studies/{positive}", f"/studies/{positive}/report", "/api/studies.csv"):
        assert not re.search(
            r"neumonia detected|\+7\.7|0\.999|heatmap|Confirm pn", admin.get(path).text
        )


def test_a_verdict_shows_the_result_and_only_the_first_counts_as_blind(admin, hidden):
    assert label(admin, hidden[1], "normal")["result"] == "pneumonia"
    label(admin, hidden[1], "pneumonia")
    label(admin, hidden[0], "other_finding")
    [figures] = admin.get("/api/monitoring").json()["by_version"].values()

    assert (figures["agreement"], figures["blind"], figures["blind_agreement"]) == (1, 2, 0.5)
    admin.put("/api/shadow", json={"on": False}).raise_for_status()
    assert listed(admin, result="normal") == [hidden[0], hidden[2]]
    assert predict(admin, films.film()).is_success


def test_sending_a_film_again_neither_makes_nor_erases_a_blind_verdict(admin, hidden):
    def figures():
        [only] = admin.get("/api/monitoring").json()["by_version"].values()
        return only

    assert (figures()["studies"], figures()["flagged"], sum(figures()["scores"])) == (3, 0, 0)
    label(admin, hidden[1], "pneumonia")
    predict(admin, films.encode(scored_pixels(7.7, 1))).raise_for_status()
    admin.put("/api/shadow", json={"on": False})
    admin.put("/api/shadow", json={"on": True})
    predict(admin, films.encode(scored_pixels(-3.3, 0))).raise_for_status()
    label(admin, hidden[0], "normal")

    assert figures()["blind"] == 1
