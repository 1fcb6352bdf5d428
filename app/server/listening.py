"""The node's socket, its addresses, and whether it speaks TLS there."""

import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass

from app.core import tls
from app.core.errors import Conflict
from app.core.node import Node
from app.core.settings import Settings
from app.pacs.listener import DicomListener
from app.server import https

_THIS_MACHINE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    url: str
    """As this machine reaches it."""
    public_url: str
    context: ssl.SSLContext | None


def listen(settings: Settings, host: str, port: int, force_tls: bool) -> Listener:
    """Beyond loopback it speaks TLS, unless the settings name a proxy that does so for it."""
    opened = _open(host, port)
    bound, port = opened.getsockname()[:2]
    exposed = not ipaddress.ip_address(bound).is_loopback and not settings.proxy
    secure = force_tls or exposed or settings.tls_certificate
    context = https.renewing_context(settings) if secure else None

    def url(name: str) -> str:
        return f"{'https' if secure else 'http'}://{f'[{name}]' if ':' in name else name}:{port}"

    local = _THIS_MACHINE.get(bound, host)
    public = socket.gethostname() if bound in _THIS_MACHINE and secure else local
    return Listener(opened, url(local), url(public), context)


def _open(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        opened = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise _cannot_listen(error, host, port, "--port") from None
    # Connections inherit this. asyncio sets it only on sockets that it opened itself.
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


def listen_for_dicom(node: Node, beside: Listener, port: int) -> DicomListener:
    host = beside.socket.getsockname()[0]
    https.context_showing(*tls.dicom_files(node.settings))  # Fail now, not when a peer calls.
    try:
        return DicomListener.open(node, host, port)
    except OSError as error:
        raise _cannot_listen(error, host, port, "--dicom-port") from None


def _cannot_listen(error: OSError, host: str, port: int, option: str) -> Conflict:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
    detail = f"Cannot listen on {host}:{port}. {cause}. Choose another --host or {option}."
    return Conflict("cannot_listen", detail)
