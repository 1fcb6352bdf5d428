"""The only code that talks to the hub. What it sends goes into the audit log first."""

import functools
import ssl
from collections.abc import Mapping
from typing import Any, TypeVar

import httpx
import socksio
from pydantic import BaseModel, ValidationError

from app.audit import log as audit
from app.core import proxies, tls
from app.core.blobs import digest_of
from app.core.database import Json
from app.core.errors import Conflict, Forbidden, InvalidInput, NotFound, PeerFailure, Problem
from app.core.node import Node
from app.core.outages import Outage
from app.core.tables import NodeRecord
from app.protocol.messages import (
    MAX_WEIGHTS_BYTES,
    PROTOCOL,
    PROTOCOL_HEADER,
    Admission,
    Briefing,
    CheckIn,
    Greeting,
    Opening,
    Origin,
    Scores,
)
from app.protocol.recipe import RecipeRequest
from app.protocol.updates import MaskedClaim, Offer, Release, UpdateClaim
from app.site.tables import Membership

Message = TypeVar("Message", bound=BaseModel)

# The hub's 401 is about this site. Passed on as such, it would sign the admin out of the page.
_REFUSALS: Mapping[int, type[Problem]] = {401: Forbidden, 403: Forbidden, 422: InvalidInput}
_PROMPTLY = 10
"""Seconds of silence after which the pages say that the hub does not answer."""


class HubUnreachable(PeerFailure, Outage):
    def __init__(self, url: str, cause: object, code: str = "hub_unreachable") -> None:
        super().__init__(code, f"The hub at {url} did not answer: {cause}")
        self.cause = cause


class HubClient:
    def __init__(
        self,
        node: Node,
        url: str,
        certificate: str | None,
        credential: str | None = None,
        own: bool = False,
    ) -> None:
        self._node, self._url = node, url.rstrip("/")
        self._certificate, self._own = certificate, own
        self._headers = {PROTOCOL_HEADER: PROTOCOL}
        if credential:
            self._headers["Authorization"] = f"Bearer {credential}"

    @classmethod
    def of(cls, node: Node) -> "HubClient":
        with node.transaction() as session:
            member, own_url = Membership.of(session), NodeRecord.of(session).url
        if member.hub_url:
            return cls(node, member.hub_url, member.hub_certificate, member.site_credential)
        url, certificate = node.settings.api_url or own_url, None
        if url.startswith("https:") and own_url.startswith("https:"):
            certificate = tls.read_certificates(tls.served_anchor(node.settings))
        return cls(node, url, certificate, member.site_credential, own=True)

    def redeem(self, secret: str) -> Admission:
        return self._parse(Admission, self._send("POST", "/members", json={"secret": secret}))

    def greet(self) -> Greeting:
        return self._parse(Greeting, self._send("GET", "/membership"))

    def resign(self) -> None:
        self._send("DELETE", "/membership", timeout=_PROMPTLY)

    def check_in(self, message: CheckIn) -> Briefing:
        ever_changing = {"work": {"progress"}, "bookmark": {"last_site"}}
        noted = message.model_dump(mode="json", exclude=ever_changing)
        answer = self._send(
            "POST", "/check-in", noted, json=message.model_dump(mode="json"), timeout=_PROMPTLY
        )
        return self._parse(Briefing, answer)

    def wait_for_news(self, phase: str, seconds: float) -> None:
        self._send(
            "GET", "/news", params={"phase": phase, "seconds": seconds}, timeout=seconds + _PROMPTLY
        )

    def open_or_join(self, request: RecipeRequest) -> Opening:
        return self._parse(Opening, self._send_whole("POST", "/runs", request))

    def cancel(self, run_id: int) -> None:
        self._send("POST", f"/runs/{run_id}/cancel")

    def origin(self, digest: str) -> Origin:
        return self._parse(Origin, self._send("GET", f"/weights/{digest}/origin"))

    def step(self, digest: str) -> bytes:
        return self._send("GET", f"/weights/{digest}/step")

    def weights(self, digest: str) -> bytes:
        return self._send("GET", f"/weights/{digest}")

    def deliver_update(self, round_number: int, claim: UpdateClaim, delta: bytes) -> None:
        self._upload(f"/rounds/{round_number}/update", claim, delta)

    def deliver_offer(self, round_number: int, offer: Offer) -> None:
        self._send_whole("PUT", f"/rounds/{round_number}/offer", offer)

    def deliver_masked(self, round_number: int, claim: MaskedClaim, body: bytes) -> None:
        self._upload(f"/rounds/{round_number}/masked", claim, body)

    def release_shares(self, round_number: int, release: Release) -> None:
        self._send_whole("PUT", f"/rounds/{round_number}/shares", release)

    def deliver_scores(self, round_number: int, scores: Scores) -> None:
        self._send_whole("PUT", f"/rounds/{round_number}/scores", scores)

    def _parse(self, message: type[Message], answer: bytes, status: int = 200) -> Message:
        try:
            return message.model_validate_json(answer)
        except ValidationError:
            detail = f"{self._url} answered HTTP {status}, but not as a pneumofed hub does."
            raise PeerFailure("not_a_hub", detail) from None

    def _upload(self, path: str, claim: BaseModel, body: bytes) -> None:
        told = claim.model_dump(exclude_none=True)
        noted = {**told, "sha256": digest_of(body), "bytes": len(body)}
        self._send("PUT", path, noted, params=told, content=body)

    def _send_whole(self, method: str, path: str, message: BaseModel) -> bytes:
        content = message.model_dump(mode="json")
        return self._send(method, path, content, json=content)

    def _send(self, method: str, path: str, noted: Json | None = None, **parts: Any) -> bytes:
        proxy = self._proxy()
        http = self._node.service(Connections).to(self._certificate, proxy)
        with self._node.transaction() as session:
            audit.record_sending(
                session, f"{method} /hub{path}", {"to": self._url, **(noted or {})}
            )
        url, body = f"{self._url}/hub{path}", bytearray()
        try:
            with http.stream(method, url, headers=self._headers, **parts) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_WEIGHTS_BYTES:
                        raise PeerFailure("too_large", "The hub's answer is larger than a model.")
        except (httpx.HTTPError, socksio.ProtocolError) as error:
            raise self._unreachable(error, proxy) from None
        if response.is_success:
            return bytes(body)
        if response.status_code == 507:
            raise HubUnreachable(self._url, "its disk is full.")
        if response.is_server_error or response.status_code in (408, 429):
            raise HubUnreachable(self._url, f"HTTP {response.status_code}.")
        refusal = self._parse(_Refusal, bytes(body), response.status_code)
        if response.status_code == 404:
            raise NotFound(refusal.detail)
        raise _REFUSALS.get(response.status_code, Conflict)(refusal.code, refusal.detail)

    def _proxy(self) -> str | None:
        try:
            return None if self._own else proxies.proxy_for(self._url)
        except Problem as fault:  # As an outage, so that work waits until the setting is mended.
            raise HubUnreachable(self._url, fault.detail, fault.code) from None

    def _unreachable(self, error: BaseException, proxy: str | None) -> HubUnreachable:
        cause, code = error, "hub_unreachable"
        while not isinstance(cause, ssl.SSLError) and (
            inner := cause.__cause__ or cause.__context__
        ):
            cause = inner
        if isinstance(cause, ssl.SSLCertVerificationError):
            expected = "the one in the invitation" if self._certificate else "trusted here"
            fault = f"its certificate is not {expected} ({cause.verify_message})"
            code = "bad_certificate"
        elif isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER":
            fault, code = "it speaks plain HTTP, not TLS", "bad_certificate"
        elif isinstance(error, socksio.ProtocolError):
            fault = "the proxy does not speak SOCKS 5"
        else:
            fault = str(error).rstrip(".") or type(error).__name__
        way = f" The call went to the proxy {proxies.without_password(proxy)}." if proxy else ""
        return HubUnreachable(self._url, f"{fault}.{way}", code)


class _Refusal(BaseModel):
    code: str
    detail: str


class Connections:
    """A node's pools of connections, one for each way of trusting and reaching a hub."""

    def __init__(self, _node: Node) -> None:
        self.to = functools.lru_cache(maxsize=4)(self.open)

    def open(self, certificate: str | None, proxy: str | None) -> httpx.Client:
        transport = proxies.transport(proxy, tls.client_context(certificate))
        timeout = httpx.Timeout(60, connect=10)
        return httpx.Client(timeout=timeout, trust_env=False, transport=transport)
