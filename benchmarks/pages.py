"""Time the pages, routes and loops of a throwaway node that has had a year of work.

python -m benchmarks.pages [--studies 100000] [--rounds 1000] [--database-url EMPTY_DATABASE]

Each figure is the median of up to five tries. No film is on disk, so the Validation page ends
where it finds that the films must be scored first.
"""

import argparse
import functools
import gc
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from fastapi.testclient import TestClient

from app.accounts import tokens
from app.accounts.roles import COMMAND_LINE, Role
from app.accounts.schemas import NewToken
from app.core.database import now
from app.core.node import Node
from app.core.settings import Settings
from app.monitoring import days
from app.operations import erasing, pruning
from app.operations.startup import open_node
from app.server.application import create_app
from app.site import check_in
from app.site.tables import Membership
from app.studies import backfill
from benchmarks.rig import busy_node

TRIES = 5
ENOUGH_SECONDS = 2
"""Work that has taken this long is not tried again."""


def measure(name: str, work: Callable[[], object], tries: int = TRIES) -> None:
    elapsed, busy = list[float](), list[float]()
    while len(elapsed) < tries and sum(elapsed) < ENOUGH_SECONDS:
        began, began_busy = time.perf_counter(), time.process_time()
        work()
        elapsed.append(time.perf_counter() - began)
        busy.append(time.process_time() - began_busy)
    wall, cpu = (1000 * statistics.median(each) for each in (elapsed, busy))
    print(f"{wall:8,.0f} {cpu:8,.0f}  {name}", flush=True)


def time_routes(client: TestClient, study: str, version: str, rounds: int) -> None:
    def get(path: str, **headers: str) -> None:
        client.get(path, headers=headers).raise_for_status()

    measure("/monitoring, with no day counted yet", lambda: get("/monitoring"), tries=1)
    oldest = client.get("/api/studies", headers={"X-Search": "2.25.1 img1"}).json()["studies"][0]
    client.put(f"/api/studies/{oldest['id']}/label", json={"label": "other"}).raise_for_status()
    measure("/monitoring, after an old study has changed", lambda: get("/monitoring"), tries=1)
    spring = (now() - timedelta(300)).date()
    audit_filters = (
        "topic=view",
        "topic=node",
        "user=reader-7",
        "user=nobody",
        f"study={study}",
        f"since={now().date() + timedelta(1)}",
        f"until={spring}",
        f"since={spring}&until={spring}&topic=study&user=reader-7",
    )
    for path in (
        *("/", "/?review=all&page=1000000", "/?review=corrected", "/?review=flagged"),
        *(f"/studies/{study}", "/monitoring", "/training", "/training?page=1000000"),
        *(f"/rounds/{rounds}", "/models", "/models?page=1000000", f"/models/{version}"),
        *("/data", "/validation", "/hospitals", "/privacy", "/connections", "/access"),
        *("/patients", "/audit", *(f"/audit?{each}" for each in audit_filters)),
        *("/metrics", "/api/studies", "/api/changes", "/api/data", "/api/monitoring"),
        *(f"/api/rounds/{rounds}", "/api/rounds", "/api/runs", "/api/lineage", "/api/models"),
        *("/api/studies.csv", "/api/audit.csv"),
    ):
        measure(path, functools.partial(get, path))
    measure("a search", lambda: get("/?review=all", **{"X-Search": "mrn-4321"}))
    measure("/audit, by patient", lambda: get("/audit", **{"X-Patient": "mrn-4321"}))


def time_loops(node: Node) -> None:
    def compose_check_in() -> None:
        with node.transaction() as session:
            check_in.message(session, Membership.of(session))

    measure("a site's part of a check-in", compose_check_in)
    measure("pruning", lambda: pruning.prune(node))
    measure("looking for images without an age band", lambda: backfill.find_age_bands(node))
    measure("looking for days to count", lambda: days.catch_up(node))
    patient = erasing.Patient(patient="mrn-2")
    measure("erasing a patient", lambda: erasing.erase(node, patient, "benchmark"), tries=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--database-url")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        node = open_node(Settings(home=Path(home), database_url=options.database_url))
        for number in range(pruning.KEPT_NEWEST):  # So that pruning has older weights to weigh.
            node.weights.add(bytes(number))
        with node.transaction() as session:
            versions = busy_node.add_rounds(session, options.rounds)
            study = busy_node.add_studies(session, options.studies, versions)
            new = NewToken(name="benchmark", role=Role.ADMIN)
            token = tokens.issue(session, new, COMMAND_LINE).token
        client = TestClient(create_app(node), headers={"Authorization": f"Bearer {token}"})
        gc.freeze()  # As `pneumofed serve` does.
        print(f"{'ms':>8} {'CPU ms':>8}")
        time_routes(client, study, versions[-1].id, options.rounds)
        time_loops(node)


if __name__ == "__main__":
    main()
