import hashlib
import math
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from torch.nn import functional

from ml import processor
from ml.evaluation.scoring import Scorer
from ml.federated import aggregation
from ml.imaging.decoding import decode, network_input
from ml.labels import Finding
from ml.network import initial_weights
from ml.network.se_resnet import SEResNet18, standardise
from ml.network.tensors import as_arrays, as_tensors
from ml.training import local_training, losses
from ml.training.augmentation import Augmentation, augment
from ml.training.dataset import Dataset
from ml.training.examples import Example
from ml.training.hardware import CPU, Hardware, survey
from ml.training.learner import Learner
from ml.training.plan import TrainingPlan, learning_rate
from tests.support import films

PLAN = TrainingPlan(epochs=1, batch_size=4, learning_rate=3e-4)


@pytest.fixture(scope="module")
def start():
    return initial_weights.from_scratch(0)


@pytest.fixture
def examples(tmp_path):
    made = []
    for seed in range(12):
        label = Finding.PNEUMONIA if seed % 3 else Finding.NORMAL
        path = tmp_path / f"{seed}.png"
        path.write_bytes(films.film(label, seed))
        made.append(Example(path, hashlib.sha256(path.read_bytes()).hexdigest(), label))
    return made


@pytest.fixture
def dataset_of(tmp_path):
    return lambda examples: Dataset(examples, 64, tmp_path / "cache")


def test_one_full_batch_sgd_step_on_unequal_sites_is_that_step_on_the_pooled_data(
    start, examples, dataset_of
):
    plan = TrainingPlan(
        epochs=1,
        batch_size=len(examples),
        learning_rate=0.1,
        optimizer="sgd",
        augment=False,
        balance_classes=False,
        max_gradient_norm=math.inf,
    )
    sites = [examples[:1], examples[1:4], examples[4:]]
    updates = [local_training.train(start, dataset_of(site), plan, CPU) for site in sites]
    federated = as_tensors(aggregation.mean((as_arrays(u.delta), u.examples) for u in updates))

    pooled, network = dataset_of(examples), SEResNet18()
    network.load_state_dict(start)
    logits = network(standardise(pooled.images(torch.arange(len(pooled)))))
    functional.cross_entropy(logits, pooled.targets).backward()
    step = torch.cat([-0.1 * parameter.grad.flatten() for parameter in network.parameters()])

    def error(delta):
        moved = [delta[name].flatten() for name, _ in network.named_parameters()]
        return (torch.cat(moved) - step).norm() / step.norm()

    assert error(federated) < 0.005
    assert error(as_tensors(aggregation.mean((as_arrays(u.delta), 1) for u in updates))) > 0.1


def test_a_seed_repeats_bit_for_bit_whatever_the_order_of_import(start, examples, dataset_of):
    first = local_training.train(start, dataset_of(examples), PLAN, CPU)
    again = local_training.train(start, dataset_of(examples[::-1]), PLAN, CPU)
    other = local_training.train(start, dataset_of(examples), replace(PLAN, seed=1), CPU)

    torch.testing.assert_close(first.delta, again.delta, rtol=0, atol=0)
    assert not torch.equal(first.delta["fc.weight"], other.delta["fc.weight"])


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_resuming_after_an_epoch_gives_the_same_bits(
    start, examples, dataset_of, optimizer, tmp_path
):
    plan = replace(PLAN, epochs=2, optimizer=optimizer, frozen_stages=1, proximal=0.1)
    arguments, shares = (start, dataset_of(examples[:8]), plan, Hardware.best()), []
    whole = local_training.train(*arguments, checkpoint=tmp_path / "after the first epoch")
    resumed = local_training.train(*arguments, shares.append, tmp_path / "after the first epoch")

    assert (shares, resumed.loss) == ([0.5, 0.75], whole.loss)
    torch.testing.assert_close(resumed.delta, whole.delta, rtol=0, atol=0)


def test_every_extra_resumes_to_the_same_bits_too(start, examples, dataset_of, tmp_path):
    plan = replace(
        PLAN,
        epochs=2,
        augmentation=Augmentation(shrunk=0.5, warp=0.03, tone=0.5, softened=0.5),
        objective=losses.Objective(smoothing=0.05, boxes=0.5, other_findings=0.25),
    )
    boxed = replace(examples[1], boxes=((0.2, 0.2, 0.6, 0.7),))
    arguments = start, dataset_of([examples[0], boxed, examples[2]]), plan, CPU
    whole, resumed = (local_training.train(*arguments, checkpoint=tmp_path / "c") for _ in "12")

    assert math.isfinite(whole.loss)
    torch.testing.assert_close(resumed.delta, whole.delta, rtol=0, atol=0)


def state_in(precision, start):
    return Learner(start, torch.tensor([0, 1]), PLAN, Hardware(CPU.device, precision)).state


@pytest.mark.parametrize(
    ("saved_in", "resumed_in", "scale"),
    [
        (torch.float32, torch.float16, 256),
        (torch.float16, torch.float32, 1),
        (torch.float16, torch.float16, 64),
    ],
)
def test_a_checkpoint_resumes_in_any_precision(start, tmp_path, saved_in, resumed_in, scale):
    saved, resumed = state_in(saved_in, start), state_in(resumed_in, start)
    saved.scaler.scale(torch.ones(()))
    saved.scaler.update(new_scale=64.0)
    saved.save(tmp_path / "checkpoint", epochs_done=3)

    assert resumed.restore(tmp_path / "checkpoint") == 3
    assert resumed.scaler.get_scale() == scale


def test_a_checkpoint_from_a_gpu_resumes_with_fresh_random_numbers(start, tmp_path):
    state, path = state_in(torch.float32, start), tmp_path / "checkpoint"
    tensors = {f"network/{name}": tensor.contiguous() for name, tensor in start.items()}
    seeds = [state.generator.initial_seed()]
    for offset in (4, 8, 8):  # CUDA's generator keeps a seed and an offset.
        tensors["generator/state"] = torch.tensor([PLAN.seed, offset]).view(torch.uint8)
        safetensors.torch.save_file(tensors, path, {"epochs_done": "1", "scaler": "{}"})
        assert state.restore(path) == 1
        seeds.append(state.generator.initial_seed())

    assert len(set(seeds)) == 3


def test_a_gpu_that_cannot_run_a_kernel_gives_way_to_the_cpu(monkeypatch):
    def as_on_a_v100(*_, **__):
        raise torch.AcceleratorError("CUDA error: no kernel image is available\nFor debugging...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", as_on_a_v100)

    assert Hardware.best().device == CPU.device
    assert "compute on it (CUDA error: no kernel image is available)." in survey().gpu_fault


def test_fedprox_adds_mu_times_the_distance_to_the_gradient(start, examples, dataset_of):
    steady = {"optimizer": "sgd", "schedule": (0, 0), "max_gradient_norm": math.inf}
    plan, dataset = replace(PLAN, learning_rate=0.01, **steady), dataset_of(examples[:4])
    first, plain, pulled = (
        local_training.train(start, dataset, replace(plan, epochs=epochs, proximal=mu), CPU).delta
        for epochs, mu in ((1, 0), (2, 0), (2, 20))
    )

    difference = pulled["fc.weight"] - plain["fc.weight"]
    torch.testing.assert_close(difference, -0.01 * 20 * first["fc.weight"], rtol=1e-3, atol=1e-7)


def test_this_machines_best_hardware_learns(start, examples, dataset_of):
    dataset, hardware = dataset_of(examples), Hardware.best()
    update = local_training.train(start, dataset, replace(PLAN, epochs=8), hardware)
    scorer = Scorer({name: start[name] + update.delta[name] for name in start}, hardware)

    assert torch.equal(scorer.dataset_log_odds(dataset) > 0, dataset.targets.bool())


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_takes_nearly_the_same_step(start, examples, dataset_of, precision):
    dataset, plan = dataset_of(examples[1:3]), replace(PLAN, optimizer="sgd", learning_rate=0.1)
    full = local_training.train(start, dataset, plan, CPU).delta["fc.weight"]
    mixed = local_training.train(start, dataset, plan, Hardware(CPU.device, precision)).delta[
        "fc.weight"
    ]

    assert mixed.dtype == torch.float32
    assert 0 < (mixed - full).norm() < 0.1 * full.norm()


@pytest.mark.parametrize(
    ("features", "precision"),
    [(frozenset({"avx2"}), torch.float32), (frozenset({"avx512_bf16"}), torch.bfloat16)],
)
def test_bf16_only_where_the_processor_has_it(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(processor, "features", lambda: features)

    assert Hardware.best() == Hardware(CPU.device, precision)


def test_progress_is_heard_before_each_batch_and_can_cancel(start, examples, dataset_of):
    heard = []

    def cancel_at_the_third(share):
        heard.append(share)
        if len(heard) == 3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        local_training.train(
            start, dataset_of(examples), replace(PLAN, epochs=2), CPU, cancel_at_the_third
        )
    assert heard == [0, 1 / 6, 2 / 6]


def test_each_image_is_decoded_once(examples, dataset_of):
    everything = torch.arange(len(examples))
    first = dataset_of(examples).images(everything)
    for example in examples:
        example.path.unlink()

    assert torch.equal(dataset_of(examples).images(everything), first)


def test_training_and_serving_see_the_same_input(start, examples, tmp_path):
    scorer = Scorer(start)
    from_cache = scorer.dataset_log_odds(Dataset(examples[:1], 96, tmp_path)).item()

    pixels = network_input(decode(examples[0].path.read_bytes()), 96)
    assert scorer.film_log_odds(pixels) == pytest.approx(from_cache)


def test_class_weights_even_out_the_classes():
    assert losses.balancing_weights(torch.tensor([0, 1, 1, 1])).tolist() == pytest.approx(
        [2, 2 / 3]
    )
    assert losses.balancing_weights(torch.tensor([1, 1]))[1] == 1


def test_rounds_continue_one_cosine_schedule():
    first, second = (replace(PLAN, schedule=span) for span in ((0, 0.5), (0.5, 1)))

    assert learning_rate(first, 0, 100) == pytest.approx(3e-5)
    assert learning_rate(first, 100, 100) == pytest.approx(1.5e-4)
    assert learning_rate(second, 100, 100) == pytest.approx(0)


def test_augmentation_varies_each_image_and_never_mirrors():
    brighter_on_the_right = torch.linspace(0, 1, 64).expand(50, 1, 64, 64)
    crops, _ = augment(brighter_on_the_right, Augmentation(), torch.Generator().manual_seed(0))
    left, right = (half.mean(dim=(1, 2, 3)) for half in crops.chunk(2, dim=3))

    assert (right > left).all()
    assert len(left.unique()) == 50


def test_frozen_stages_keep_their_weights(start, examples, dataset_of):
    delta = local_training.train(
        start, dataset_of(examples), replace(PLAN, frozen_stages=1), CPU
    ).delta

    moved = {name.split(".")[0] for name, change in delta.items() if change.any()}
    assert moved == {"layer2", "layer3", "layer4", "fc"}


@pytest.mark.parametrize("size", [64, 65, 72, 100, 128, 200, 224, 256, 512])
def test_a_training_crop_has_as_many_cells_as_the_film_that_is_served(size):
    film = torch.rand(1, 1, size, size)
    crop, _ = augment(film, Augmentation(), torch.Generator().manual_seed(0))
    with torch.device("meta"):
        network = SEResNet18()

    assert crop.shape[-1] <= size
    cells = [network.class_activation(each.to("meta")).shape for each in (crop, film)]
    assert cells[0] == cells[1]
