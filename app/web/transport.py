"""Refusing requests that crossed a network in the clear."""

import ipaddress
from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from app.core.errors import Forbidden
from app.web.errors import response_to

LOOPBACK = IPv4Network("127.0.0.0/8"), IPv6Network("::1/128")
ADVICE = "Use https. A proxy must be named in PNEUMOFED_PROXY, and must set X-Forwarded-Proto."


def private_in_transit(app: ASGIApp, proxies: Sequence[IPv4Network | IPv6Network]) -> Any:
    """Only this machine and the named proxies may speak plain HTTP, or say whom they speak for."""
    trusted = [*LOOPBACK, *proxies]

    def is_trusted(host: str) -> bool:
        try:
            return any(ipaddress.ip_address(host) in network for network in trusted)
        except ValueError:
            return False

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        is_plain = scope["type"] == "http" and scope["scheme"] == "http"
        peer, own = ((scope.get(end) or [""])[0] for end in ("client", "server"))
        if is_plain and not is_trusted(peer) and peer != own:
            return await response_to(Forbidden("plain_http", ADVICE))(scope, receive, send)
        return await app(scope, receive, send)

    return ProxyHeadersMiddleware(checked, [str(network) for network in trusted])  # type: ignore[arg-type]
