import os
import threading

from celery.signals import setup_logging, worker_shutting_down

from app.core import logs, processes, proxies
from app.jobs import heartbeat
from app.operations.startup import open_node
from worker.tasks import create_worker


def main() -> None:
    processes.stop_with_parent()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    proxies.respell_environment()
    # Celery waits for running tasks before it exits, so they must hear of it and stop early.
    stopping = threading.Event()
    worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    node = open_node()
    setup_logging.connect(lambda **_: logs.configure(node.settings), weak=False)
    threading.Thread(target=heartbeat.keep_beating, args=(node, stopping), daemon=True).start()
    # Threads, as CUDA cannot start after a fork; several, so that training holds up nothing.
    create_worker(node, stopping).worker_main(
        [
            "--quiet",
            "worker",
            "--pool=threads",
            "--concurrency=4",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )


main()
