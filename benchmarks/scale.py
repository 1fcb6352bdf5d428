"""One round with many simulated sites, which all send full-size updates over HTTP at once.

python -m benchmarks.scale [--sites 3 25 50 100]

Each site's update is a different file. The sites do no work, and download nothing.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from app.models import registry
from app.protocol.invitation import InvitationText
from app.protocol.messages import PROTOCOL, PROTOCOL_HEADER
from benchmarks.rig import servers
from benchmarks.rig.processes import wait_for
from benchmarks.rig.servers import Served
from ml.evaluation.metrics import Tally
from ml.federated.deltas import UPDATE_LEVELS, Delta
from ml.network.layout import SHAPES

PRESENCE = {
    "can_train": True,
    "can_validate": True,
    "most_images": 1024,
    "signing_key": "0" * 64,
    "automatic": True,
}


class Site:
    """It checks in as a node does, history and all, but only when it has nothing to send."""

    def __init__(self, hub: Served, number: int, update: bytes) -> None:
        self._update = update
        new = {"name": f"Site {number}", "url": str(hub.admin.base_url)}
        text = hub.admin.post("/api/invitations", json=new).json()["invitation"]
        self._http = httpx.Client(
            base_url=f"{new['url']}/hub",
            headers={PROTOCOL_HEADER: PROTOCOL},
            timeout=600,
            verify=False,
        )
        member = self._call("POST", "/members", json={"secret": InvitationText.decode(text).secret})
        self._http.headers["Authorization"] = f"Bearer {member['credential']}"
        self._known = {"knows": hub.admin.get("/api/models/served").json()["id"]}
        self.check_in()

    def check_in(self) -> Any:
        return self._call("POST", "/check-in", json=PRESENCE | self._known | {"history_through": 0})

    def train(self) -> None:
        claim = {"base": self.check_in()["order"]["weights"], "examples": 1000, "loss": 0.3}
        self._call("PUT", "/rounds/1/update", params=claim, content=self._update)

    def validate(self) -> None:
        sick = np.arange(100) % 2
        counts = asdict(Tally.of(np.random.default_rng(0).normal(8 * sick - 4, 2), sick))
        centre = registry.shipped().scope.covered[0].centre
        scores = {
            "weights": self.check_in()["order"]["candidate"]["weights"],
            "cohorts": {"young_child": {"candidate": counts, "baseline": counts, "centre": centre}},
        }
        self._call("PUT", "/rounds/1/scores", json=scores)

    def _call(self, method: str, path: str, **parts: Any) -> Any:
        return self._http.request(method, path, **parts).raise_for_status().json()


def peak_megabytes(hub: Served) -> float:
    """Of the API and the worker together, each at its own peak (Linux)."""
    lines = [
        line
        for process in (hub.process, *hub.process.children())
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
    ]
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000


def one_round(updates: list[bytes], home: Path) -> tuple[float, float]:
    with servers.serving(home) as hub, ThreadPoolExecutor(len(updates)) as pool:
        sites = [Site(hub, number, update) for number, update in enumerate(updates)]

        def reach(state: str, with_sites: int) -> None:
            def is_there() -> bool:
                report = hub.admin.get("/api/rounds/1").json()
                return bool(report["state"] == state and len(report["sites"]) == with_sites)

            wait_for(is_there)

        began = time.perf_counter()
        hub.admin.post(
            "/api/runs",
            json={
                "masked": False,
            },
        ).raise_for_status()
        reach("training", len(sites))
        list(pool.map(Site.train, sites))
        reach("validating", 2 * len(sites))
        list(pool.map(Site.validate, sites))
        reach("closed", 2 * len(sites))
        return time.perf_counter() - began, peak_megabytes(hub)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[3, 25, 50, 100])
    counts = parser.parse_args().sites
    draw = np.random.default_rng(0).standard_normal
    noise = {name: draw(shape, np.float32) / 1000 for name, shape in SHAPES.items()}
    delta = Delta.rounded(noise, UPDATE_LEVELS)
    updates = [
        replace(delta, scales={k: v * (1 + n / 1000) for k, v in delta.scales.items()}).pack()
        for n in range(max(counts))
    ]
    first = None
    for count in counts:
        with tempfile.TemporaryDirectory() as home:
            seconds, peak = one_round(updates[:count], Path(home))
        first = first or peak
        each = f"{seconds:.1f} s, {1000 * seconds / count:.0f} ms a site"
        print(f"{count} sites: {each}; peak {peak:.0f} MB, ratio {peak / first:.2f}", flush=True)


if __name__ == "__main__":
    main()
