"""Two real nodes, one with Kermany's children and one with RSNA's adults, train a version.

    python scripts/cover_adults.py KERMANY RSNA START WORK

START is a folder with the `version.json` and `weights.safetensors` of a version that covers only
children, as `pneumofed export` writes them. The script prints whom each round's version covers.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path

import public_films
from app.core.lock import take_lock
from app.models import registry
from app.models.version import ModelVersion
from app.protocol.reports import RoundReport
from benchmarks.rig import federations, servers
from benchmarks.rig.processes import wait_for
from benchmarks.rig.servers import Served


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kermany", "rsna", "start", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", type=int, default=160)
    given = parser.parse_args()
    adult = next(film for film in public_films.rsna(given.rsna) if film.age >= 18).example.path

    with ExitStack() as cleanup:
        nodes = [
            cleanup.enter_context(servers.serving(given.work / name, OMP_NUM_THREADS="1"))
            for name in ("children", "adults")
        ]
        for served, folder in zip(nodes, (given.kermany, given.rsna), strict=True):
            start_from(served, given.start)
            served.import_folder(public_films.training_folder(folder))
        print("Before, an adult's film gets", answer(nodes[1], adult), flush=True)

        federation = federations.joined(nodes[0], nodes[1:], counted=False)
        reports = federation.run(rounds=given.rounds, input_size=given.size, learning_rate=2e-4)
        for report in reports:
            show(report)
        promoted = [report.version for report in reports if report.served]
        wait_for(lambda: all(served_id(each) in promoted[-1:] for each in nodes), 600, pause=2)
        print("Both serve", promoted[-1], "and the adult's film gets", answer(nodes[1], adult))


def start_from(served: Served, folder: Path) -> None:
    version = ModelVersion.model_validate_json((folder / "version.json").read_bytes())
    served.node.weights.add((folder / "weights.safetensors").read_bytes())
    with served.node.transaction() as session:
        take_lock(session)
        registry.promote(session, version)
        registry.serve(session, version, "It is where this run starts.")


def answer(served: Served, film: Path) -> str:
    given = served.admin.post("/predict", files={"file": film.read_bytes()}).json()
    return str(given.get("label") or given["detail"])


def served_id(served: Served) -> str:
    return str(served.admin.get("/api/models/served").json()["id"])


def show(report: RoundReport) -> None:
    print(f"Round {report.number}: {report.outcome}")
    for row in report.by_site:
        figures = row.metrics
        rates = f"sensitivity {figures.recall:.3f}, specificity {figures.specificity:.3f}"
        print(f"  {row.age_band}: {rates}, AUC {figures.auc:.3f}. {row.shortfall or 'Covered.'}")


if __name__ == "__main__":
    main()
