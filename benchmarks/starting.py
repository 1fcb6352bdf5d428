"""How quickly commands and a node start, and how much memory an idle node holds.

python -m benchmarks.starting KERMANY
"""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from app.core import processes
from benchmarks.rig import servers
from benchmarks.rig.federations import joined
from benchmarks.rig.processes import environment_with, free_port, listens, running, wait_for
from benchmarks.rig.servers import Served
from benchmarks.rounds import shares

SETTLING_SECONDS = 30
BURST, CALLERS = 200, 16


def help_seconds() -> float:
    began = time.perf_counter()
    subprocess.run(processes.python_module("app", "--help"), check=True, capture_output=True)
    return time.perf_counter() - began


def predict_cpu_seconds(home: Path, film: Path) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, environment = spent(), environment_with(PNEUMOFED_HOME=str(home))
    command = processes.python_module("app", "predict", str(film))
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return spent() - before


def as_dicom(picture: Path, file: Path) -> Path:
    film = Dataset()
    film.file_meta = FileMetaDataset()
    film.SOPClassUID, film.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
    film.set_pixel_data(np.array(Image.open(picture).convert("L")), "MONOCHROME2", 8)
    film.save_as(file, enforce_file_format=True)
    return file


def ready_seconds(home: Path) -> float:
    with httpx.Client() as client:  # Made first, since that takes a while too.
        began, port = time.perf_counter(), free_port()
        command = processes.python_module("app", "serve", "--port", str(port))
        with running(command, home / "serve.log", {"PNEUMOFED_HOME": str(home)}):
            wait_for(lambda: listens(port), pause=0.02)
            wait_for(lambda: client.get(f"http://127.0.0.1:{port}/readyz", timeout=60).is_success)
            return time.perf_counter() - began


def print_idle_memory(when: str, nodes: dict[str, Served]) -> None:
    time.sleep(SETTLING_SECONDS)
    for name, served in nodes.items():
        parts = []
        for process in (served.process, *served.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                parts.append(round(process.memory_info().rss / 1e6))
        print(f"Idle {name}, {when}: {sum(parts)} MB (API and worker: {parts})", flush=True)


def burst(served: Served, films: list[Path]) -> None:
    def predict(number: int) -> int:
        content = films[number % len(films)].read_bytes() + str(number).encode()  # A new study.
        return served.admin.post("/predict", files={"file": ("film", content)}).status_code

    with ThreadPoolExecutor(CALLERS) as callers:
        if list(callers.map(predict, range(BURST))).count(200) < BURST / 2:
            raise RuntimeError("Most of the films got no answer.")


def measure_memory(kermany: Path, folder: Path) -> None:
    with ExitStack() as cleanup:
        nodes = {
            name: cleanup.enter_context(servers.serving(folder / name))
            for name in ("hub", "member")
        }
        print_idle_memory("after its start", nodes)
        for (name, served), share in zip(nodes.items(), shares(kermany, 32), strict=False):
            files = [example.path for example in share]
            served.import_folder(servers.link_share(files, folder / f"{name}-films"))
            burst(served, files)
        print_idle_memory(f"after {BURST} films from {CALLERS} callers", nodes)
        joined(nodes["hub"], [nodes["member"]], counted=False).run(rounds=2)
        print_idle_memory("after a run", nodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    kermany = parser.parse_args().kermany
    print(f"--help: {statistics.median(help_seconds() for _ in range(7)):.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (home := folder / "started").mkdir()
        first, *later = (ready_seconds(home) for _ in range(6))
        print(f"Ready: {first:.1f} s in a new home, and then {statistics.median(later):.1f} s")
        jpeg = min(kermany.glob("train/NORMAL/*"))
        for kind, film in (("JPEG", jpeg), ("DICOM", as_dicom(jpeg, folder / "film.dcm"))):
            seconds = statistics.median(predict_cpu_seconds(home, film) for _ in range(5))
            print(f"predict, one {kind} film: {seconds:.2f} s of CPU", flush=True)
        measure_memory(kermany, folder)


if __name__ == "__main__":
    main()
