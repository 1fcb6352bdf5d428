from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

from ml.federated import fedavg
from ml.federated.simulation import Federation, Site
from ml.network import initial_weights
from ml.network.se_resnet import SEResNet18
from ml.training import collection, local_training
from ml.training.dataset import Dataset
from ml.training.hardware import Hardware
from ml.training.plan import TrainingPlan
from tests.support import films

PLAN = TrainingPlan(epochs=1, batch_size=4, learning_rate=3e-4)


@pytest.fixture
def sites(tmp_path):
    folder = films.write_hospital(tmp_path / "films", training=6, held_back=0, films_each=2)
    hands = collection.deal(collection.read(folder), 2)
    return [Site(Dataset(hand, 64, tmp_path / "cache"), 3 * n) for n, hand in enumerate(hands, 1)]


def test_an_interrupted_run_goes_on_from_its_last_round_to_the_same_weights(sites, tmp_path):
    start, federation, heard = initial_weights.from_scratch(0), Federation(sites, PLAN, 2), []

    def stop_in_the_second_round(share):
        if share > 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        federation.run(start, tmp_path / "a", progress=stop_in_the_second_round)
    resumed = federation.run(start, tmp_path / "a", progress=heard.append)
    undisturbed = federation.run(start, tmp_path / "b")

    assert heard[0] == 0.5
    assert resumed[1] == undisturbed[1]
    torch.testing.assert_close(resumed[0], undisturbed[0], rtol=0, atol=0)


def test_another_plan_start_or_data_set_never_resumes(sites, tmp_path):
    start, federation = initial_weights.from_scratch(0), Federation(sites[:1], PLAN, 1)
    attempts = [
        (federation, start),
        (federation, initial_weights.from_scratch(1)),
        (replace(federation, plan=replace(PLAN, learning_rate=1e-4)), start),
        (replace(federation, sites=[replace(sites[1], batch_size=3)]), start),
    ]

    assert (
        len({each.run(weights, tmp_path)[1][0]["training_loss"] for each, weights in attempts}) == 4
    )


def test_batch_norms_moving_statistics_are_averaged_too(sites, tmp_path):
    plan = replace(PLAN, architecture=partial(SEResNet18, norm_layer=nn.BatchNorm2d))
    start = initial_weights.from_scratch(0, plan.architecture)
    averaged, _ = Federation(sites, plan, 1).run(start, tmp_path)

    def alone(number, site):
        own = replace(plan, batch_size=site.batch_size, seed=fedavg.training_seed(0, 1, number))
        return local_training.train(start, site.dataset, own, Hardware.best()).delta[
            "bn1.running_mean"
        ]

    first, second = (alone(number, site) for number, site in enumerate(sites, start=1))
    assert not torch.equal(first, second)
    torch.testing.assert_close(averaged["bn1.running_mean"], (first + second) / 2)


def test_kaggles_repeated_tree_counts_once_and_test_images_stay_apart(tmp_path):
    for top in (tmp_path, tmp_path / "chest_xray"):
        films.write_hospital(top / "train", training=4, held_back=0, films_each=1)
        films.write_hospital(top / "test", training=2, held_back=0, films_each=1, first=900)
    [normal] = (tmp_path / "test/NORMAL").iterdir()
    normal.with_name("same film, other name.png").write_bytes(normal.read_bytes())

    assert len(collection.read(tmp_path)) == 4
    assert len(collection.read(tmp_path, held_out=True)) == 3
