"""`pneumofed serve`: uvicorn, the reconciler and the worker's process."""

import logging
import subprocess
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext

import uvicorn
from fastapi import FastAPI
from filelock import FileLock, Timeout

from app.accounts import users
from app.core import logs, processes, tls
from app.core.errors import Conflict
from app.core.node import Node
from app.core.tables import NodeRecord
from app.models import serving
from app.operations import erasing
from app.operations.startup import open_node
from app.server import listening
from app.server.application import create_app
from app.server.listening import Listener
from app.server.reconciler import reconciling
from app.server.tidying import tidying
from app.web.transport import private_in_transit

log = logging.getLogger(__name__)

WORKER_RESTART_SECONDS = 3


def serve(host: str, port: int, force_tls: bool, with_worker: bool, dicom_port: int | None) -> None:
    processes.exit_on_sigterm()
    processes.stop_with_parent()
    node = open_node(to_serve=True)
    logs.configure(node.settings)
    # Uploads spool there, and the system's own folder may be neither encrypted nor large.
    tempfile.tempdir = str(node.settings.private_folder("tmp"))
    lead = FileLock(node.home / "serve.lock", thread_local=False)
    if not _acquired(lead) and node.engine.dialect.name == "sqlite":
        detail = f"{node.home} is being served already. Another node needs its own PNEUMOFED_HOME."
        raise Conflict("already_serving", detail)
    listener = listening.listen(node.settings, host, port, force_tls)
    dicom = None if dicom_port is None else listening.listen_for_dicom(node, listener, dicom_port)
    dicom_port = dicom.server_address[1] if dicom else None
    if dicom or lead.is_locked:
        with node.transaction() as session:
            NodeRecord.of(session).dicom_port = dicom_port
    erasing.catch_up(node)
    serving.warm_up(node)
    if dicom:
        from app.pacs import results  # highdicom is slow to load, and most nodes never need it.

        threading.Thread(target=results.warm_up, daemon=True).start()

    @asynccontextmanager
    async def while_serving(_app: FastAPI) -> AsyncIterator[None]:
        with (
            _leading(node, listener, lead),
            dicom.serving() if dicom else nullcontext(),
            tidying(node),
        ):
            _announce(node, listener, dicom_port)
            yield

    context = listener.context
    config = uvicorn.Config(
        private_in_transit(create_app(node, while_serving), node.settings.proxy),
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ssl_context_factory=(lambda *_: context) if context else None,
        timeout_keep_alive=75,  # Longer than clients and proxies keep one, or they would race.
        timeout_graceful_shutdown=10,
    )
    with _worker() if with_worker else nullcontext():
        uvicorn.Server(config).run([listener.socket])


def _announce(node: Node, listener: Listener, dicom_port: int | None) -> None:
    with node.transaction() as session:
        setup_code = users.new_setup_code(session)
    lines = [f"pneumofed is serving at {listener.public_url}, and keeps its data in {node.home}"]
    if listener.context and not node.settings.tls_certificate:
        lines.append(f"Browsers and programs must be told to trust {tls.own_anchor(node.settings)}")
    if dicom_port:
        lines.append(f"It listens for DICOM on port {dicom_port}, as {node.settings.ae_title}")
    if setup_code:
        link = f"{listener.public_url}/setup?code={setup_code}"
        lines.append(f"Create the first admin (one use): {link}")
    print("\n".join(lines), flush=True)


def _acquired(lock: FileLock) -> bool:
    try:
        return bool(lock.is_locked or lock.acquire(blocking=False))
    except Timeout:
        return False


@contextmanager
def _leading(node: Node, listener: Listener, lead: FileLock) -> Iterator[None]:
    """Of a node's API processes, the one that holds `lead` runs the loops. The others stand by."""
    stopping = threading.Event()

    def take_over() -> None:
        with node.transaction() as session:
            state = NodeRecord.of(session)
            state.url, state.public_url = listener.url, listener.public_url
        duties.enter_context(reconciling(node))

    def stand_by() -> None:
        while not stopping.wait(node.settings.poll_seconds):
            try:
                if _acquired(lead):
                    return take_over()
            except Exception as error:
                log.warning("Could not take over the rounds yet: %s", error)
        return None

    with ExitStack() as duties:
        duties.callback(stopping.set)
        if lead.is_locked:
            take_over()
        else:
            threading.Thread(target=stand_by, daemon=True).start()
        yield


@contextmanager
def _worker() -> Iterator[None]:
    """Keep a worker running, in a session of its own so that Ctrl-C stops it once, through us."""
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            process = subprocess.Popen(
                processes.python_module("worker"),
                env=processes.child_environment(),
                start_new_session=True,
            )
            while process.poll() is None:
                if stopping.wait(0.2):
                    processes.stop(process)
                    return
            log.warning("The worker ended with status %d. Restarting it.", process.returncode)
            stopping.wait(WORKER_RESTART_SECONDS)

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
