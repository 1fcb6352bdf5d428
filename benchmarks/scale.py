"""One round with many simulated sites, which check in every second and send full-size updates.

python -m benchmarks.scale [--sites 10 30 100] [--masked]

The sites first hold back their updates for some seconds, as if at work. The hub's CPU time in
those, less what it uses when idle, is shared among the check-ins. So each one's share includes its
wait for news. That pause is not part of the round's time.
"""

import argparse
import functools
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from sqlalchemy import select

from app.hub.tables import Round
from app.protocol.orders import MaskOrder, Order
from app.protocol.states import RoundState, Stage
from app.protocol.updates import grid_of
from benchmarks.rig import servers
from benchmarks.rig.processes import wait_for
from benchmarks.rig.servers import Served
from benchmarks.rig.simulated_site import POLL_SECONDS, MakeUpdate, SimulatedSite
from ml.federated.deltas import UPDATE_LEVELS, Delta
from ml.federated.masking import Group, Member
from ml.network.layout import SHAPES

IDLE_SECONDS, STEADY_SECONDS = 2, 5
MASKING_AT_ONCE = 4
"""More would only fill this machine's memory."""


def readable_updates(count: int) -> list[MakeUpdate]:
    """Each is a different file."""
    draw = np.random.default_rng(0).standard_normal
    noise = {name: draw(shape, np.float32) / 1000 for name, shape in SHAPES.items()}
    delta = Delta.rounded(noise, UPDATE_LEVELS)

    def maker(factor: float) -> MakeUpdate:
        content = replace(delta, scales={k: v * factor for k, v in delta.scales.items()}).pack()
        return lambda _order, _member: content

    return [maker(1 + number / 1000) for number in range(count)]


def masked_zeros(order: Order, member: Member) -> bytes:
    """The pairwise masks are left out, since they would cancel. The hub cannot tell."""
    assert isinstance(order, MaskOrder)
    grid = grid_of(order.training.recipe, order.offers)
    alone = Group([member.exchange_key], order.group.context)
    zeros = np.zeros(grid.length, grid.unsigned)
    return grid.pack(member.masked(alone, zeros))


def peak_megabytes(hub: Served) -> float:
    """Of the API and the worker together, each at its own peak (Linux)."""
    lines = [
        line
        for process in (hub.process, *hub.process.children())
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
    ]
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000


def watch(hub: Served, sites: list[SimulatedSite], seconds: float) -> np.ndarray:
    """The API's CPU seconds, the check-ins, and their answers' bytes, each for one second."""

    def totals() -> np.ndarray:
        counts = sum(site.check_ins for site in sites), sum(site.bytes_received for site in sites)
        return np.array([sum(hub.process.cpu_times()[:2]), *counts])

    before = totals()
    time.sleep(seconds)
    return np.asarray((totals() - before) / seconds)


def one_round(hub: Served, updates: list[MakeUpdate], masked: bool) -> str:
    idle, stop = watch(hub, [], IDLE_SECONDS)[0], threading.Event()
    with (
        ThreadPoolExecutor(MASKING_AT_ONCE if masked else len(updates)) as worker,
        ThreadPoolExecutor(len(updates)) as loops,
    ):
        sites = [SimulatedSite(hub, n, update, worker) for n, update in enumerate(updates)]
        for site in sites:
            site.held_at = Stage.MASK if masked else Stage.TRAIN
        running = [loops.submit(site.keep_checking_in, stop) for site in sites]

        def until(is_so: Callable[[], bool]) -> None:
            wait_for(lambda: any(each.done() for each in running) or is_so())

        try:
            began = time.perf_counter()
            hub.admin.post("/api/runs", json={"masked": masked}).raise_for_status()
            until(lambda: all(site.stage == site.held_at for site in sites))
            paused = time.perf_counter()
            time.sleep(2 * POLL_SECONDS)  # Until each has the report of this phase.
            cpu, check_ins, received = watch(hub, sites, STEADY_SECONDS)
            for site in sites:
                site.held_at = None
            began += time.perf_counter() - paused
            until(functools.partial(has_ended, hub))
            seconds = time.perf_counter() - began
        finally:
            stop.set()
        for each in running:
            each.result()
    report = hub.admin.get("/api/rounds/1").json()
    if (report["state"], len(report["updates"])) != (RoundState.CLOSED, len(sites)):
        raise SystemExit(f"The round had {len(report['updates'])} updates. {report['outcome']}")
    return (
        f"{len(sites)} sites: {check_ins:.0f} check-ins a second, each {received / check_ins:,.0f} "
        f"bytes and {1000 * (cpu - idle) / check_ins:.1f} ms of the hub's CPU; "
        f"the round {seconds:.1f} s; peak {peak_megabytes(hub):,.0f} MB; "
        f"{sum(site.outages for site in sites)} answers of 503"
    )


def has_ended(hub: Served) -> bool:
    with hub.node.transaction() as session:
        return session.scalar(select(Round.ended_at)) is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[10, 30, 100])
    parser.add_argument("--masked", action="store_true")
    options = parser.parse_args()
    most = max(options.sites)
    updates: list[MakeUpdate] = [masked_zeros] * most if options.masked else readable_updates(most)
    for count in options.sites:
        with tempfile.TemporaryDirectory() as home, servers.serving(Path(home)) as hub:
            print(one_round(hub, updates[:count], options.masked), flush=True)


if __name__ == "__main__":
    main()
