"""Processes to measure, on loopback, each stopped when its block ends."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import httpx
import psutil

from app import processes
from app.accounts import tokens
from app.accounts.roles import COMMAND_LINE, Role
from app.accounts.schemas import NewToken
from app.data import importing, sources
from app.node import Node
from app.settings import Settings

T = TypeVar("T")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(condition: Callable[[], T | None], seconds: float = 600, pause: float = 0.05) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} never held")
        time.sleep(pause)
    return value


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, verify=False).is_success
    return False


@contextmanager
def running(
    command: Sequence[str | Path], log: Path, environment: Mapping[str, str]
) -> Iterator[psutil.Process]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PNEUMOFED_")}
    with log.open("a") as output:
        process = subprocess.Popen(
            command,
            env={**inherited, **environment},
            cwd=log.parent,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        yield psutil.Process(process.pid)
    finally:
        with suppress(psutil.NoSuchProcess):
            _signal_family(psutil.Process(process.pid), signal.SIGKILL)
        process.wait()


@contextmanager
def suspended(process: psutil.Process) -> Iterator[None]:
    _signal_family(process, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal_family(process, signal.SIGCONT)


def _signal_family(process: psutil.Process, number: signal.Signals) -> None:
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)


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
def serving(home: Path, **environment: str) -> Iterator[Served]:
    """`pneumofed serve` with its default settings, once its worker is up too."""
    node, port = Node(Settings(home=home, database_url=None, broker_url=None)), free_port()
    with node.transaction() as session:
        token = tokens.issue(session, NewToken(name="benchmark", role=Role.ADMIN)).token
    command = processes.python_module("app", "serve", "--port", str(port))
    url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
    with (
        running(
            command, home / "serve.log", {"PNEUMOFED_HOME": str(home), **environment}
        ) as process,
        httpx.Client(base_url=url, headers=headers, timeout=120) as admin,
    ):
        wait_for(lambda: answers(f"{url}/readyz") and node.has_worker())
        yield Served(node, port, process, admin)


def link_share(files: Sequence[Path], folder: Path) -> Path:
    """Class folders that hold just these files."""
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).symlink_to(file.resolve())
    return folder
