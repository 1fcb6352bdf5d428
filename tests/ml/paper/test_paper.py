from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import precision_recall_fscore_support

from app.cli.reproduce import Experiment
from ml.evaluation import intervals
from ml.evaluation.intervals import Case
from ml.evaluation.rates import Estimate
from ml.labels import Finding, Label
from ml.network import initial_weights
from ml.paper import claims, design, report
from ml.paper.architectures import ALEXNET, BN, GN, VGG, architecture
from ml.paper.design import Preset, Run
from ml.paper.running import Laboratory, UnusableData
from ml.progress import ignore_progress
from ml.training.examples import Example
from tests.support import films


@pytest.mark.parametrize(("name", "millions"), [(ALEXNET, 57.0), (VGG, 128.8), (BN, 11.3)])
def test_at_224_px_the_rivals_have_their_usual_size(name, millions):
    parameters = architecture(name, 224)().parameters()

    assert sum(each.numel() for each in parameters) / 1e6 == pytest.approx(millions, abs=0.05)


@pytest.mark.parametrize("name", [ALEXNET, VGG])
def test_every_weight_of_a_rival_starts_from_the_seed(name):
    first, again = (initial_weights.from_scratch(1, architecture(name, 64)) for _ in range(2))

    torch.testing.assert_close(first, again, rtol=0, atol=0)


def test_unlike_sites_share_no_patient_and_differ_in_class_mix():
    labels = [Finding.NORMAL] * 200 + [Finding.PNEUMONIA] * 200
    examples = [Example(Path(), str(i), label, f"p{i // 2}") for i, label in enumerate(labels)]
    sites = Run(GN, "unlike").sites(examples)

    mixes = [[sum(each.label == label for each in own) for label in Label] for own, _ in sites]
    assert mixes == [[20, 100], [40, 80], [140, 20]]
    assert sum(len({each.patient for each in own}) for own, _ in sites) == 200


@pytest.mark.parametrize("positive", list(Label))
def test_both_conventions_agree_with_scikit_learn(positive):
    random = np.random.default_rng(0)
    sick = random.random(80) < 0.7
    probability = (0.3 * sick + 0.7 * random.random(80)).tolist()
    cases = [
        Case(str(i), bool(s), p) for i, (s, p) in enumerate(zip(sick, probability, strict=True))
    ]
    measure = claims.measuring({"run": intervals.bootstrap(cases, 0.5)}, positive)

    expected = precision_recall_fscore_support(
        sick, np.array(probability) >= 0.5, pos_label=positive.target, average="binary"
    )
    ours = [measure("run", metric)[0] for metric in ("precision", "recall", "f1")]
    assert ours == pytest.approx(expected[:3])


def test_liang_and_zhengs_counts_give_back_their_published_figures():
    figures = {"them": claims.published_figures(claims.PUBLISHED[claims.LIANG])}
    measure = claims.measuring(figures, Label.PNEUMONIA)

    assert [measure("them", name)[0].round(3) for name in ("recall", "f1")] == [0.967, 0.927]


@pytest.mark.parametrize(
    ("low", "high", "verdict"), [(0.01, 0.2, "yes"), (-0.01, 0.2, "open"), (-0.2, -0.01, "no")]
)
def test_a_claim_is_settled_only_by_its_whole_interval(low, high, verdict):
    assert report.verdict(Estimate((low + high) / 2, low, high)) == verdict


@pytest.fixture
def laboratory_of(tmp_path):
    films.write_hospital(tmp_path / "data/train", training=20, held_back=2, films_each=1)
    films.write_hospital(tmp_path / "data/test", training=4, held_back=0, films_each=1, first=900)
    preset = Preset(64, 1, 1, "adamw", 3e-4)
    return lambda data="data": Laboratory(tmp_path / data, tmp_path / "out", preset, seed=0)


def written(laboratory, experiments, out, progress=ignore_progress):
    results = {run: laboratory.result(run, progress) for run in design.runs_of(experiments)}
    return report.write(out, laboratory, results).read_text(encoding="utf-8")


def test_every_table_and_plot_is_written_and_nothing_trains_twice(laboratory_of, tmp_path):
    first, heard = written(laboratory_of(), design.EXPERIMENTS, tmp_path), []

    assert written(laboratory_of(), design.EXPERIMENTS, tmp_path, heard.append) == first
    assert not heard
    assert all(f"| {run.name} |" in first for run in design.runs_of(design.EXPERIMENTS))
    assert all(f"| {claim.text} |" in first for claim in claims.CLAIMS)
    assert "not run" not in first
    assert {plot.name for plot in tmp_path.glob("*.png")} == {"batch-size.png", "curves.png"}
    assert not list(tmp_path.rglob("*.safetensors"))


def test_the_headline_pair_settles_only_its_own_claims(laboratory_of, tmp_path):
    lines = written(laboratory_of(), ["headline"], tmp_path).splitlines()
    [pair] = (line for line in lines if "leads central SE-ResNet-BN" in line)
    [best] = (line for line in lines if "leads the best central" in line)

    assert "not run" not in pair
    assert "not run" in best
    assert [plot.name for plot in tmp_path.glob("*.png")] == ["curves.png"]


def test_the_command_offers_every_experiment():
    assert list(Experiment) == list(design.EXPERIMENTS)
    assert len(design.runs_of(Experiment)) == 17


def test_unusable_data_is_named_before_any_training(laboratory_of, tmp_path):
    with pytest.raises(UnusableData, match="holds both train and test"):
        laboratory_of("data/train")
    (tmp_path / "data/test/NORMAL/cut.png").write_bytes(films.film()[:200])

    with pytest.raises(UnusableData, match=r"cut\.png: The image is truncated"):
        laboratory_of().decode(ignore_progress)
