"""/predict against LitServe: requests a second from 8 clients, and one client's median wait.

python -m benchmarks.serving ORIGINALS
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.rig import load, servers
from benchmarks.rig.load import Results, Target
from benchmarks.rig.processes import answers, free_port, running, suspended, wait_for
from ml.runtime.cores import CORES

PEER = Path(__file__).parent / "peers" / "litserve_server.py"
PEER_SETTINGS = [(1, 1), (1, 8), (CORES, 1), (CORES, 4)]
"""Workers, which share out the cores, and the largest batch."""
LAPS, SECONDS = 11, 3


def litserve(
    workers: int, batch: int, films: Iterator[bytes], folder: Path, stack: ExitStack
) -> tuple[Target, psutil.Process]:
    port = free_port()
    command = [sys.executable, str(PEER), *map(str, (port, workers, batch))]
    threads = {"OMP_NUM_THREADS": str(max(CORES // workers, 1))}
    process = stack.enter_context(running(command, folder / "litserve.log", threads))
    wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"), 120, 0.5)
    return Target(port, films), process


def measure(target: Target, clients: int, seconds: float = SECONDS) -> Results:
    results = target.closed_loop(clients, seconds)
    if results.statuses.keys() != {200}:
        if not results.latencies:
            sys.exit(f"No film was answered: {dict(results.statuses)}")
        print(f"  (only status 200 counts: {dict(results.statuses)})")
    return results


def alone(target: Target, clients: int, other: psutil.Process) -> Results:
    """Even with nothing to do, LitServe takes a quarter of a core, and the node a twentieth."""
    with suspended(other):
        return measure(target, clients)


def best_settings(originals: Path, folder: Path) -> dict[int, tuple[int, int]]:
    """For each number of clients."""
    rates: dict[int, dict[tuple[int, int], float]] = {8: {}, 1: {}}
    for setting in PEER_SETTINGS:
        with ExitStack() as stack:
            peer, _ = litserve(*setting, load.films(originals), folder, stack)
            measure(peer, 8, seconds=1)
            # One client fills no batch, so batching could only win there by chance.
            loads = list(rates) if setting[1] == 1 else [8]
            for clients in loads:
                rates[clients][setting] = measure(peer, clients).rate
        tried = ", ".join(f"{rates[n][setting]:.1f}/s from {n}" for n in loads)
        print("LitServe with {} workers and batches of {}:".format(*setting), tried, flush=True)
    return {clients: max(each, key=each.__getitem__) for clients, each in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("originals", type=Path)
    originals = parser.parse_args().originals
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cleanup:
        folder = Path(scratch)
        settings = best_settings(originals, folder)
        served = cleanup.enter_context(servers.serving(folder / "node"))
        ours = Target(served.port, load.films(originals), served.admin.headers["Authorization"])
        sent = measure(ours, 8, seconds=1).statuses.total()
        for clients, figure, unit in ((8, "rate", "requests/s"), (1, "median_ms", "ms")):
            with ExitStack() as stack:
                peer, process = litserve(*settings[clients], load.films(originals), folder, stack)
                measure(peer, 8, seconds=1)
                # In turns, so that a change in the machine's speed falls on both.
                laps = [
                    (alone(ours, clients, process), alone(peer, clients, served.process))
                    for _ in range(LAPS)
                ]
            sent += sum(lap.statuses.total() for lap, _ in laps)
            pairs = [[getattr(each, figure) for each in lap] for lap in laps]
            mine, theirs = map(statistics.median, zip(*pairs, strict=True))
            ratios = sorted(a / b for a, b in pairs)
            print(
                f"{clients} at once: {mine:.1f} {unit} against {theirs:.1f}, "
                f"ratio {mine / theirs:.2f} (laps {ratios[0]:.2f} to {ratios[-1]:.2f})"
            )
        print(
            f"Sent {sent} films; the node stored {served.admin.get('/api/studies').json()['total']}"
        )


if __name__ == "__main__":
    main()
