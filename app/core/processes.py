"""Child processes."""

import os
import signal
import subprocess
import sys
import threading
import time

PARENT_VARIABLE = "PNEUMOFED_PARENT_PID"


def python_module(name: str, *arguments: str) -> list[str]:
    """-P keeps an `app` or `worker` folder in the working directory from shadowing ours."""
    return [sys.executable, "-P", "-m", name, *arguments]


def child_environment() -> dict[str, str]:
    return {**os.environ, PARENT_VARIABLE: str(os.getpid())}


def stop_with_parent() -> None:
    """If another of our processes started this one, do not outlive it, even after `kill -9`."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    if parent := os.environ.pop(PARENT_VARIABLE, None):
        threading.Thread(target=watch, args=(int(parent),), daemon=True).start()


def exit_on_sigterm() -> None:
    """Python's default is to die on the spot, without stopping the children."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def stop(process: subprocess.Popen[bytes], patience: float = 15) -> None:
    process.terminate()
    try:
        process.wait(patience)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
