"""The proxy that the environment names for an outgoing call.

httpx would read these variables itself, but fails on several forms that other programs accept.
"""

import ipaddress
import os
import re
import ssl
from contextlib import suppress
from urllib.request import getproxies

import httpx

from app.core import tls
from app.core.errors import Unavailable

_USABLE = re.compile(r"(https?|socks5h?)://[^/?#\s]+/?", re.IGNORECASE)
_PLAIN_SOCKS = re.compile("^socks://", re.IGNORECASE)
"""GNOME writes SOCKS 5 so."""
_DEFAULT_PORTS = {"http": 80, "https": 443}


def proxy_for(url: str) -> str | None:
    """By HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. Loopback is always reached directly."""
    target, named = httpx.URL(url), getproxies()
    kind = target.scheme if target.scheme in named else "all"
    if kind not in named or tls.is_loopback(target.host):
        return None
    if any(_covers(entry, target) for entry in named.get("no", "").replace(",", " ").split()):
        return None
    return _usable(named[kind].strip(), variable=f"{kind.upper()}_PROXY")


def transport(proxy: str | None, trust: ssl.SSLContext) -> httpx.HTTPTransport:
    """For a client with `trust_env=False`. This machine's authorities vouch for an https proxy."""
    if proxy and proxy.startswith("https:"):
        secured = httpx.Proxy(proxy, ssl_context=tls.client_context(None))
        return httpx.HTTPTransport(trust, proxy=secured)
    return httpx.HTTPTransport(trust, proxy=proxy)


def respell_environment() -> None:
    """For libraries that read the variables themselves, such as Hugging Face's."""
    for name, setting in list(os.environ.items()):
        if name.lower().endswith("_proxy"):
            os.environ[name] = _PLAIN_SOCKS.sub("socks5://", setting)


def without_password(proxy: str) -> str:
    return str(httpx.URL(proxy).copy_with(userinfo=b""))


def _usable(setting: str, variable: str) -> str:
    address = setting if "://" in setting else f"http://{setting}"
    address = _PLAIN_SOCKS.sub("socks5://", address)
    with suppress(httpx.InvalidURL, UnicodeError):
        proxy = httpx.URL(address)
        if _USABLE.fullmatch(address) and proxy.host.encode("idna") and (proxy.port or 0) < 2**16:
            return str(proxy)
    detail = (  # The setting itself may hold a password.
        f"{variable} is not a usable proxy address. Write it as http://host:port, https://host:port"
        " or socks5://host:port, and percent-encode any user:password@ before the host."
    )
    raise Unavailable("unusable_proxy", detail)


def _covers(entry: str, target: httpx.URL) -> bool:
    """An entry is `*`, a domain, an address or a network, perhaps with a port."""
    place = entry.lower().rpartition("://")[2].rstrip("/")
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", place):
        place = with_port[1]
        if int(with_port[2]) != (target.port or _DEFAULT_PORTS.get(target.scheme)):
            return False
    try:
        network = ipaddress.ip_network(re.sub(r"[][]", "", place), strict=False)
        return ipaddress.ip_address(target.host) in network
    except ValueError:
        return place == "*" or f".{target.host.rstrip('.')}".endswith(f".{place.strip('*.')}")
