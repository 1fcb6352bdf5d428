"""One compiled network answers for a version, wherever it is asked."""

import weakref

import numpy as np
import pytest

from app.models import networks, registry
from app.models.version import Network
from app.site import scoring
from app.studies import cohorts
from ml import folders
from ml.evaluation.metrics import Tally
from ml.evaluation.scoring import Scorer
from ml.imaging.decoding import decode, network_input
from ml.network import initial_weights, weights
from ml.network.tensors import as_arrays, as_tensors
from ml.progress import ignore_progress
from ml.runtime.openvino import CompiledNetwork
from ml.scope.age_bands import AgeBand
from tests.support import films
from tests.support.nodes import client_of, import_folder, predict


@pytest.fixture(autouse=True)
def nothing_compiled_yet(monkeypatch, tmp_path):
    monkeypatch.setattr("tests.support.nodes.SHARED_CACHE", tmp_path)


def served(node):
    with node.transaction() as session:
        return registry.require_served(session)


def test_a_network_that_is_far_off_in_8_bits_is_served_in_fp32_by_every_process(make_node):
    touchy = initial_weights.from_scratch(0)
    touchy["fc.weight"] *= 3000
    first, second = make_node(), make_node()
    network = Network(weights=first.weights.add(weights.to_bytes(as_arrays(touchy))), input_size=64)
    exact = Scorer(touchy).film_log_odds(films.pixels())

    assert networks.precision_of(first, network) is None
    for node in (first, second):
        got = networks.classifier(node, network)(films.pixels()).mean()
        assert (got, networks.precision_of(second, network)) == (
            pytest.approx(exact, abs=0.02),
            "fp32",
        )


def test_a_film_gets_the_same_answer_before_and_after_a_restart(make_node):
    nodes = make_node(shipped_model=True), make_node(shipped_model=True)
    answers = [predict(client_of(node, "admin"), films.film()).json() for node in nodes * 2]

    assert answers == [answers[0]] * 4
    assert networks.precision_of(nodes[0], served(nodes[0])) == "8 bits"


def test_a_site_validates_with_the_scores_that_predict_gives(serving_node, tmp_path):
    node, admin, version = serving_node, client_of(serving_node, "admin"), served(serving_node)
    import_folder(node, films.write_hospital(tmp_path / "films", 0, 10, films_each=1))
    cohort = cohorts.held_back_examples(node)[AgeBand.YOUNG_CHILD]
    answers = np.array([predict(admin, e.path.read_bytes()).json()["probability"] for e in cohort])
    line = version.calibration
    log_odds = (np.log(answers / (1 - answers)) - line.intercept) / line.slope

    expected = Tally.of(log_odds, [example.label.target for example in cohort])
    tally = scoring.tally(node, version, cohort, ignore_progress)
    assert tally.loss_sum == pytest.approx(expected.loss_sum, rel=1e-6)


def test_real_films_get_what_fp32_pytorch_gives_them(serving_node, real_images):
    version = served(serving_node)
    files = folders.files_under(real_images / "kermany-224" / "train")[::100]
    inputs = [network_input(decode(file.read_bytes()), version.input_size) for file in files]
    exact = Scorer(as_tensors(weights.from_bytes(serving_node.weights.read(version.weights))))
    got = [each.mean() for each in networks.classifier(serving_node, version).each(inputs)]

    assert got == pytest.approx([exact.film_log_odds(film) for film in inputs], abs=0.15)


def test_a_restart_loads_what_was_compiled_and_gets_the_same_bits(make_node, monkeypatch):
    def answers():
        node, film = make_node(shipped_model=True), decode(films.film())
        by_place = networks.classifier(node, served(node))(network_input(film, 224))
        return by_place.tolist(), networks.detector(node).point(network_input(film, 128)).tolist()

    compiled = answers()
    monkeypatch.delattr(CompiledNetwork, "of_graph")

    assert answers() == compiled


def test_damaged_weights_do_not_outlast_their_repair(make_node):
    node = make_node(shipped_model=True)
    version, film = served(node), network_input(decode(films.film()), 224)
    file = node.weights.path(version.weights)
    whole = file.read_bytes()
    damaged = weights.as_stored(whole)
    damaged["fc.bias"][1] += 5
    file.write_bytes(weights.to_bytes(damaged))
    wrong = networks.classifier(node, version)(film).mean()
    file.write_bytes(whole)

    assert networks.classifier(make_node(), version)(film).mean() == pytest.approx(
        wrong - 5, abs=0.1
    )


def test_an_unused_network_is_released_and_the_served_one_stays(serving_node):
    node, version = serving_node, served(serving_node)
    other = Network(weights=version.weights, input_size=64)
    kept, unused = (weakref.ref(networks.classifier(node, each)) for each in (version, other))

    networks.release_unused(node, version, seconds=3600)
    assert unused()
    networks.release_unused(node, version, seconds=0)
    assert (unused(), kept()) == (None, networks.classifier(node, version))
