"""Real nodes, joined, each with its share of some images."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.protocol.reports import RoundReport
from benchmarks.rig import servers
from benchmarks.rig.counting import Relay
from benchmarks.rig.processes import wait_for
from benchmarks.rig.servers import Served
from ml.training.examples import Example


@dataclass(frozen=True)
class Federation:
    hub: Served
    counter: Relay

    def run(self, **recipe: Any) -> list[RoundReport]:
        run_id = self.hub.admin.post("/api/runs", json=recipe).raise_for_status().json()["run_id"]
        wait_for(lambda: self.hub.admin.get("/api/runs").json()[-1]["ending"], 3600, pause=1)
        reports = map(RoundReport.model_validate, self.hub.admin.get("/api/rounds").json())
        own = [report for report in reports if report.run_id == run_id]
        sites = len(self.hub.admin.get("/api/sites").json())
        if [(len(each.updates), len({row.site for row in each.by_site})) for each in own] != [
            (sites, sites)
        ] * recipe["rounds"]:
            raise RuntimeError("A site or a round dropped out.")
        if any(each.masked != (recipe.get("masked", True) and sites > 2) for each in own):
            raise RuntimeError("A round was not masked as it was asked to be.")
        return own


@contextmanager
def federation(
    folder: Path, shares: Sequence[list[Example]], counted: bool
) -> Iterator[Federation]:
    """The first share is the hub's own. With `counted`, the others reach it through a counter."""
    with ExitStack() as cleanup:

        def start(number: int) -> Served:
            served = cleanup.enter_context(
                servers.serving(folder / str(number), OMP_NUM_THREADS="1")
            )
            files = [example.path for example in shares[number]]
            served.import_folder(servers.link_share(files, folder / f"films-{number}"))
            return served

        hub, *members = map(start, range(len(shares)))
        yield joined(hub, members, counted)


def joined(hub: Served, members: Sequence[Served], counted: bool) -> Federation:
    counter = Relay(hub.port)
    url = f"http://127.0.0.1:{counter.port if counted else hub.port}"
    for number, member in enumerate(members):
        issued = hub.admin.post("/api/invitations", json={"name": str(number), "url": url})
        member.admin.post(
            "/api/hub", json={"invitation": issued.json()["invitation"], "allow_unmasked": True}
        )
        member.admin.put("/api/participation", json={"automatic": True}).raise_for_status()

    def is_ready() -> bool:
        sites = hub.admin.get("/api/sites").json()
        willing = sum(site["automatic"] for site in sites) == len(members)
        return willing and all(site["can_train"] and site["can_validate"] for site in sites)

    wait_for(is_ready, 30, pause=0.5)
    return Federation(hub, counter)
