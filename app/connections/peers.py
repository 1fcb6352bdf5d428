"""Naming the systems that the node may talk to."""

import base64
import ipaddress
import secrets
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, model_validator
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import ChainHead, Topic
from app.connections import outbox
from app.connections.tables import Peer
from app.core import tls
from app.core.errors import Conflict, found
from app.core.fields import AeTitle, Input, Name, Words
from app.core.lock import take_lock

_NEEDS_TLS = "an address on another machine needs https, unless it is marked as plain"


def _host(text: str) -> str:
    if ":" in text:
        try:
            return str(ipaddress.ip_address(text.strip("[]")))
        except ValueError:
            raise ValueError("it must be a name or an address alone, with no port") from None
    return text


def _url(url: HttpUrl) -> HttpUrl:
    if url.username or url.password:
        raise ValueError("it may not hold a password, which would show wherever the address does")
    return url


def _certificate(text: str) -> str:
    if "PRIVATE KEY" in text:
        raise ValueError("it holds a private key. Give the certificate alone")
    return tls.certificates_in(text)


def _header(text: str) -> str:
    if not text.isascii():
        raise ValueError("it may hold only ASCII letters")
    return text.strip()


_UNLESS_BLANK = BeforeValidator(
    lambda value: (value.strip() or None) if isinstance(value, str) else value
)
Host = Annotated[
    str, Field(max_length=253, pattern=r"^(([\w-]{1,63}\.?)+|\S*:\S*)$"), AfterValidator(_host)
]
Url = Annotated[HttpUrl, AfterValidator(_url)]
Certificate = Annotated[str, Field(max_length=20_000), AfterValidator(_certificate)]


class _NewConnection(Input):
    name: Name
    url: Annotated[Url | None, _UNLESS_BLANK] = None
    plain: bool = Field(default=False, description="Do without TLS, even beyond this machine.")
    certificate: Annotated[Certificate | None, _UNLESS_BLANK] = Field(
        default=None, description="Its own, in PEM form, if no authority vouches for it."
    )
    replace: bool = Field(
        default=False, description="Change the peer of this name, if there is one."
    )

    @model_validator(mode="after")
    def _private_in_transit(self) -> Self:
        is_exposed = (
            self.url and self.url.scheme == "http" and not tls.is_loopback(self.url.host or "")
        )
        if is_exposed and not self.plain:
            raise ValueError(_NEEDS_TLS)
        return self


class NewPeer(_NewConnection):
    """With `url`, its DICOMweb service, the results go by STOW-RS."""

    ae_title: Annotated[AeTitle | None, _UNLESS_BLANK] = None
    host: Annotated[Host | None, _UNLESS_BLANK] = None
    port: int | None = Field(default=None, ge=1, le=65535)
    tls: bool = Field(default=False, description="Use TLS even on this machine.")
    authorization: Annotated[Annotated[Words, AfterValidator(_header)] | None, _UNLESS_BLANK] = None
    send_results: bool = False

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if bool(self.ae_title) != bool(self.host) or not (self.host or self.url):
            raise ValueError("a peer needs an AE title and a host, or a DICOMweb address")
        if self.send_results and not (self.url or (self.host and self.port)):
            raise ValueError("a peer that gets results needs a port, or a DICOMweb address")
        if not self.host and not self.send_results:
            raise ValueError("a DICOMweb address is only for results, so mark the peer for them")
        if self.tls and self.plain:
            raise ValueError("a peer cannot both use TLS and be plain")
        return self


class NewWebhook(_NewConnection):
    url: Url


def add(session: Session, new: NewPeer) -> Peer:
    is_local = tls.is_loopback(new.host or "localhost") and not new.certificate
    values = new.model_dump(include={"ae_title", "host", "port", "send_results"})
    values |= {"tls": new.tls or not (new.plain or is_local), "secret": new.authorization}
    return _store(session, new, values)


def add_webhook(session: Session, new: NewWebhook) -> Peer:
    """It hears of changes from now on. One that is replaced keeps its secret and its place."""
    peer = _store(session, new, {"tls": new.url.scheme == "https", "send_results": True})
    if not peer.is_webhook:
        peer.secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        peer.cursor = session.scalars(select(ChainHead.length)).one()
    return peer


def _store(session: Session, new: _NewConnection, values: dict[str, Any]) -> Peer:
    take_lock(session)
    values |= {"url": new.url and str(new.url), "certificate": new.certificate}
    peer = by_name(session, new.name)
    if peer and not (new.replace and peer.is_webhook == isinstance(new, NewWebhook)):
        detail = f"There is a connection named {peer.name}. Replace it, or choose another name."
        raise Conflict("name_taken", detail)
    action, peer = "changed peer" if peer else "added peer", peer or Peer(name=new.name)
    for name, value in {**values, "error": None, "failures": 0, "retry_at": None}.items():
        setattr(peer, name, value)
    session.add(peer)
    session.flush()
    if not peer.send_results and peer.id in outbox.backlog(session):
        detail = f"Results wait for {peer.name}. Mark it for results again, or remove it first."
        raise Conflict("results_wait", detail)
    # An address's path and query can hold a secret.
    where = {"dicom": peer.host and peer.address, "web": new.url and new.url.host}
    terms = {**where, "tls": peer.tls, "results": peer.send_results}
    audit.record(session, Topic.CONNECTION, action, peer.name, terms)
    return peer


def remove(session: Session, peer_id: int) -> None:
    """What still waits for it is dropped."""
    take_lock(session)
    peer = get(session, peer_id)
    session.delete(peer)
    audit.record(session, Topic.CONNECTION, "removed peer", peer.name)


def get(session: Session, peer_id: int) -> Peer:
    return found(session.get(Peer, peer_id), "peer")


def by_name(session: Session, name: str) -> Peer | None:
    return next((p for p in every(session) if p.name.casefold() == name.strip().casefold()), None)


def every(session: Session) -> Sequence[Peer]:
    return session.scalars(select(Peer).order_by(Peer.name)).all()
