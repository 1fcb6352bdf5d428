"""Nodes to measure, on loopback, each stopped when its block ends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from app.accounts import tokens
from app.accounts.roles import COMMAND_LINE, Role
from app.accounts.schemas import NewToken
from app.core import processes
from app.core.node import Node
from app.core.settings import Settings
from app.data import importing, sources
from app.jobs.heartbeat import has_worker
from app.operations.startup import open_node
from benchmarks.rig.processes import answers, free_port, running, wait_for


@dataclass(frozen=True)
class Served:
    node: Node
    port: int
    process: psutil.Process
    admin: httpx.Client

    def import_folder(self, folder: Path) -> None:
        for _ in importing.import_all(self.node, sources.on_disk(folder), COMMAND_LINE):
            pass

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


@contextmanager
def serving(home: Path, *options: str, **environment: str) -> Iterator[Served]:
    """`pneumofed serve` with its default settings, once its worker is up too."""
    node, port = open_node(Settings(home=home, database_url=None, broker_url=None)), free_port()
    with node.transaction() as session:
        token = tokens.issue(
            session, NewToken(name="benchmark", role=Role.ADMIN), COMMAND_LINE
        ).token
    command = processes.python_module("app", "serve", "--port", str(port), *options)
    url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
    with (
        running(
            command, home / "serve.log", {"PNEUMOFED_HOME": str(home), **environment}
        ) as process,
        httpx.Client(base_url=url, headers=headers, timeout=120) as admin,
    ):
        wait_for(lambda: answers(f"{url}/readyz") and has_worker(node))
        yield Served(node, port, process, admin)


def link_share(files: Sequence[Path], folder: Path) -> Path:
    """Class folders that hold just these files."""
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).symlink_to(file.resolve())
    return folder
