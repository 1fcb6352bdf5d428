"""Compiled networks on disk, since loading one takes a fraction of the time of compiling it."""

import functools
import hashlib
import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import openvino

from ml import processor
from ml.files import write_part
from ml.runtime.openvino import CompiledNetwork

KEPT = 6
"""The last used. Each takes 13 MB, or 45 MB in fp32."""
_SUFFIX = ".blob"
_HASH_BYTES = 32


class CompiledCache:
    """A name must stand for the weights, the input size and the precision."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, name: str) -> CompiledNetwork | None:
        """None also for a damaged file, which OpenVINO might load, and answer wrongly with."""
        file = self._file(name)
        with suppress(OSError, RuntimeError), file.open("rb", buffering=0) as stored:
            expected, blob = stored.read(_HASH_BYTES), bytearray(stored.read())
            if _hash(file, blob) == expected:
                os.utime(file)
                return CompiledNetwork(blob)
        return None

    def put(self, name: str, network: CompiledNetwork) -> None:
        """A full disk only makes the next start slower. The hash stands in for a sync."""
        file = self._file(name)
        with suppress(OSError):
            os.replace(write_part(self._folder, _hash(file, network.blob) + network.blob), file)
            for unused in _last_used_first(self._folder.glob(f"*{_SUFFIX}"))[KEPT:]:
                unused.unlink()

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.{_build()}{_SUFFIX}"


def _hash(file: Path, blob: bytearray) -> bytes:
    digest = hashlib.sha256(file.name.encode())
    digest.update(blob)
    return digest.digest()


def _last_used_first(files: Iterable[Path]) -> list[Path]:
    return sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)


@functools.cache
def _build() -> str:
    """All else that decides what is compiled: OpenVINO, the processor, and our graphs' code."""
    parts = openvino.get_version(), platform.machine(), sorted(processor.features())
    digest = hashlib.sha256(repr(parts).encode())
    ml = Path(processor.__file__).parent
    for source in ("network/layout.py", "runtime/graph.py", "runtime/openvino.py"):
        digest.update((ml / source).read_bytes())
    return digest.hexdigest()[:16]
