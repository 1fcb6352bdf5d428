"""Starting, awaiting and stopping processes on loopback, for benchmarks and tests alike."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import httpx
import psutil

T = TypeVar("T")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(condition: Callable[[], T | None], seconds: float = 240, pause: float = 0.1) -> T:
    """The condition's first true value. The limit only keeps a fault from hanging the run."""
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


def environment_with(**given: str) -> dict[str, str]:
    """The settings of a developer's own node must never reach a throwaway one."""
    return {k: v for k, v in os.environ.items() if not k.startswith("PNEUMOFED_")} | given


@contextmanager
def running(
    command: Sequence[str | Path], log: Path, environment: Mapping[str, str]
) -> Iterator[psutil.Process]:
    with log.open("a") as output:
        process = subprocess.Popen(
            command,
            env=environment_with(**environment),
            cwd=log.parent,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        yield psutil.Process(process.pid)
    finally:
        kill_with_children(process)


def kill_with_children(process: subprocess.Popen[bytes]) -> None:
    """As a power cut would: none of them gets to tidy up."""
    family = _signal_family(psutil.Process(process.pid), signal.SIGKILL)
    process.wait()
    wait_for(lambda: not any(map(_is_alive, family)), pause=0.01)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def suspended(process: psutil.Process) -> Iterator[None]:
    _signal_family(process, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal_family(process, signal.SIGCONT)


def _signal_family(process: psutil.Process, number: signal.Signals) -> list[psutil.Process]:
    family = [process, *process.children(recursive=True)]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)
    return family
