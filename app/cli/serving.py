"""Commands that run a node."""

import os
from typing import Annotated

import typer

from app.core import memory


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    dicom_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="Also listen for DICOM, from the peers in `pacs list`."
        ),
    ] = None,
    tls: Annotated[
        bool,
        typer.Option("--tls", help="Speak TLS even on loopback. Beyond it, that is the default."),
    ] = False,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave training to `pneumofed worker`.")
    ] = False,
) -> None:
    """Serve the API and the pages, and run the worker."""
    memory.use_one_heap()
    with memory.lasting_imports():
        from app.server import serve

    serve.serve(host, port, tls, with_worker=not no_worker, dicom_port=dicom_port)


def worker() -> None:
    """Run the worker alone, for a container or a GPU machine."""
    from app.core.processes import python_module
    from app.operations.startup import open_node

    open_node()  # Reports bad settings in the way that every command does.
    command = python_module("worker")
    os.execv(command[0], command)
