"""How long `--help` takes, and a node until /readyz answers.

python -m benchmarks.starting
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from app.core import processes
from benchmarks.rig.processes import answers, free_port, listens, running, wait_for


def help_seconds() -> float:
    began = time.perf_counter()
    subprocess.run(processes.python_module("app", "--help"), check=True, capture_output=True)
    return time.perf_counter() - began


def ready_seconds(home: Path) -> float:
    began, port = time.perf_counter(), free_port()
    command = processes.python_module("app", "serve", "--port", str(port))
    with running(command, home / "serve.log", {"PNEUMOFED_HOME": str(home)}):
        wait_for(lambda: listens(port))
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/readyz"))
        return time.perf_counter() - began


def main() -> None:
    print(f"--help: {statistics.median(help_seconds() for _ in range(7)):.2f} s")
    with tempfile.TemporaryDirectory() as home:
        first, *later = (ready_seconds(Path(home)) for _ in range(4))
    print(f"Ready: {first:.1f} s in a new home, and then {statistics.median(later):.1f} s")


if __name__ == "__main__":
    main()
