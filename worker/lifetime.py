"""The worker's process, from its start until it is stopped or starts afresh."""

import os
import signal
import threading

from celery.signals import setup_logging, worker_shutting_down
from celery.worker import state

from app.core import logs, proxies
from app.jobs import heartbeat
from app.operations.startup import open_node
from worker import renewal
from worker.tasks import create_worker

# Threads, as CUDA cannot start after a fork; several, so that training holds up nothing.
_ARGUMENTS = (
    "--quiet",
    "worker",
    "--pool=threads",
    "--concurrency=4",
    "--without-gossip",
    "--without-mingle",
    "--without-heartbeat",
)


def work_until_stopped_or_due() -> bool:
    """True if it should start afresh."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    proxies.respell_environment()
    node, activity = open_node(), renewal.Activity()
    # Celery waits for running tasks before it exits, so they must hear of it and stop early.
    leaving, stopping = threading.Event(), threading.Event()

    def stop(**_: object) -> None:
        stopping.set()
        leaving.set()

    def leave_when_due() -> None:
        if renewal.wait_until_due(node, activity, stopping):
            leaving.set()
            state.should_stop = os.EX_OK  # As Celery's own restart does.

    worker_shutting_down.connect(stop, weak=False)
    setup_logging.connect(lambda **_: logs.configure(node.settings), weak=False)
    threading.Thread(target=heartbeat.keep_beating, args=(node, stopping), daemon=True).start()
    threading.Thread(target=leave_when_due, daemon=True).start()
    create_worker(node, leaving, activity).worker_main(list(_ARGUMENTS))
    # Celery's handlers would only note a signal, and the next process would never hear of it.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    return leaving.is_set() and not stopping.is_set()
