"""A node under strain: ten times its load, training beside it, or a long soak.

python -m benchmarks.strain overload|training|soak ORIGINALS
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from benchmarks.rig import load, servers
from benchmarks.rig.load import Target
from benchmarks.rig.processes import wait_for
from benchmarks.rig.servers import Served

SOAK_MINUTES = 10


def overload(served: Served, target: Target, _originals: Path) -> None:
    capacity = target.closed_loop(8, 5).rate
    print(f"It serves {capacity:.0f} requests/s in {served.megabytes():.0f} MB")
    for _ in range(4):
        with ThreadPoolExecutor(1) as pool:
            flood, peak = pool.submit(target.at_rate, 10 * capacity, 10), 0.0
            while wait([flood], timeout=0.2).not_done:
                peak = max(peak, served.megabytes())
        results = flood.result()
        offered = results.statuses.total() / results.last_sent
        print(
            f"{offered:.0f} requests/s, {offered / capacity:.1f} times that: "
            f"{dict(results.statuses)}, "
            f"{results.told_to_retry} with Retry-After; {results.rate:.0f} served a second; "
            f"peak {peak:.0f} MB"
        )


def training(served: Served, target: Target, originals: Path) -> None:
    served.import_folder(originals)
    idle = target.closed_loop(1, 10).median_ms
    served.admin.post("/api/runs", json={"epochs": 20, "frozen_stages": 0}).raise_for_status()

    def progress() -> float:
        sites = served.admin.get("/api/rounds/1").json()["sites"]
        return float(sites[0]["progress"]) if sites else 0

    before = wait_for(progress, pause=0.5)
    busy = target.closed_loop(1, 10).median_ms
    print(f"Median {idle:.1f} ms idle and {busy:.1f} ms while training, ratio {busy / idle:.2f}")
    print(f"Meanwhile training went from {before:.1%} to {progress():.1%}")


def soak(served: Served, target: Target, _originals: Path) -> None:
    for minute in range(1, SOAK_MINUTES + 1):
        results = target.closed_loop(8, 60)
        held = f"{served.process.num_fds()} files, {served.process.num_threads()} threads"
        speed = f"{results.rate:.0f} requests/s, {dict(results.statuses)}"
        print(f"Minute {minute}: {served.megabytes():.0f} MB, {held}, {speed}", flush=True)


def main() -> None:
    strains = {"overload": overload, "training": training, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strain", choices=strains)
    parser.add_argument("originals", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, servers.serving(Path(home)) as served:
        films, token = load.films(given.originals), served.admin.headers["Authorization"]
        target = Target(served.port, films, token)
        target.closed_loop(8, 2)
        strains[given.strain](served, target, given.originals)


if __name__ == "__main__":
    main()
