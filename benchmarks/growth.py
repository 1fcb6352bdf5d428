"""Each command on a hospital's data and on ten times as much, to find work that grows too fast.

python -m benchmarks.growth KERMANY
"""

import argparse
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from app.core import processes
from benchmarks.rig import servers
from benchmarks.rig.processes import environment_with
from ml import folders
from ml.patients import patient_from_file_name

SIZES = 250, 2500


def timings(files: list[Path], folder: Path) -> Iterator[tuple[str, float]]:
    films, home = servers.link_share(files, folder / "films"), folder / "home"

    def run(*arguments: object, home: Path = home, may_refuse: bool = False) -> float:
        command, began = processes.python_module("app", *map(str, arguments)), time.perf_counter()
        environment = environment_with(PNEUMOFED_HOME=str(home))
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert may_refuse or not done.returncode, done.stderr
        return time.perf_counter() - began

    yield "predict", run("predict", films, home=folder / "other", may_refuse=True)
    yield "validate", run("validate", films, "--json", home=folder / "other", may_refuse=True)
    yield "import", run("import", films)
    with servers.serving(home):
        yield "train, one epoch", run("train", "--wait", "--epochs", 1)
        yield "train --epsilon 2", run("train", "--wait", "--epsilon", 2)
    key = subprocess.check_output(processes.python_module("app", "backup-key", str(folder / "key")))
    yield "backup, encrypted", run("backup", folder / "backup", "--encrypt-to", key.decode())
    yield "restore", run("restore", folder / "backup", "--key", folder / "key", home=folder / "new")
    yield "audit verify", run("audit", "verify")
    yield "erase", run("erase", "--yes", "--patient", patient_from_file_name(files[0].name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kermany", type=Path)
    files = folders.files_under(parser.parse_args().kermany / "train")
    random.Random(0).shuffle(files)
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            for name, seconds in timings(files[:size], Path(scratch)):
                print(f"{size} images, {name}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
