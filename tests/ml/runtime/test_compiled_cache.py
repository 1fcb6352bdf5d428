import os
import threading

import numpy as np
import openvino
import pytest
from openvino import opset13 as op

from ml import processor
from ml.runtime import compiled_cache
from ml.runtime import openvino as runtime
from ml.runtime.compiled_cache import KEPT, CompiledCache
from ml.runtime.openvino import CompiledNetwork

FILM = np.arange(16, dtype=np.uint8).reshape(4, 4)


def multiplying(factor):
    image = op.parameter([1, 1, 4, 4], np.uint8)
    return CompiledNetwork.of_graph(
        image, op.multiply(op.convert(image, "f32"), np.float32(factor))
    )


@pytest.fixture
def cache(tmp_path):
    cache = CompiledCache(tmp_path)
    cache.put("thrice", multiplying(3))
    return cache


def test_a_network_comes_back_under_its_name_only(cache, tmp_path):
    [file] = tmp_path.iterdir()
    assert cache.get("thrice")(FILM).tolist() == (3 * FILM).tolist()

    file.rename(file.with_name(file.name.replace("thrice", "twice")))
    assert (cache.get("thrice"), cache.get("twice")) == (None, None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[:-1],
        lambda content: content.replace(np.float32(3).tobytes(), np.float32(2).tobytes()),
    ],
)
def test_a_damaged_file_is_not_loaded(cache, tmp_path, damage):
    [file] = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))

    assert cache.get("thrice") is None


@pytest.mark.parametrize(("module", "name"), [(openvino, "get_version"), (processor, "features")])
def test_another_openvino_or_processor_compiles_anew(cache, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda: "another")
    monkeypatch.setattr(compiled_cache, "_build", compiled_cache._build.__wrapped__)

    assert cache.get("thrice") is None


def test_only_the_last_used_are_kept(cache, tmp_path):
    network = multiplying(2)
    for number in range(KEPT - 1):
        cache.put(str(number), network)
    for file in tmp_path.iterdir():
        os.utime(file, (0, 0 if file.name.startswith("thrice") else 1))
    cache.get("thrice")
    cache.put("one more", network)

    assert len(list(tmp_path.iterdir())) == KEPT
    assert cache.get("thrice")
    assert cache.get("one more")


def test_a_folder_that_cannot_be_written_only_goes_without(tmp_path):
    (tmp_path / "file").touch()
    cache = CompiledCache(tmp_path / "file" / "folder")
    cache.put("twice", multiplying(2))

    assert cache.get("twice") is None


def test_films_at_once_get_a_copy_each_and_the_spare_one_goes_when_unused(monkeypatch):
    monkeypatch.setattr(runtime, "SERVING_THREADS", 2)
    network, both = multiplying(2), threading.Barrier(2, timeout=60)

    class Awaiting:
        def __array__(self, *_, **__):
            both.wait()
            return FILM

    assert [each.tolist() for each in network.each([Awaiting()] * 2)] == [(2 * FILM).tolist()] * 2
    network.drop_spare_copies(unused_seconds=3600)
    assert network.idle_copies == 2
    network.drop_spare_copies(unused_seconds=0)
    assert network.idle_copies == 1
