"""A site that talks to its hub as a node does, but trains nothing and downloads no weights."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import httpx

from app.core.database import Json
from app.protocol import signing
from app.protocol.invitation import InvitationText
from app.protocol.messages import PROTOCOL, PROTOCOL_HEADER
from app.protocol.orders import (
    ORDERS,
    MaskOrder,
    Order,
    ReleaseOrder,
    TrainingOrder,
    ValidationOrder,
)
from app.protocol.states import Stage
from app.protocol.updates import Offer
from benchmarks.rig.busy_node import cohort_scores
from benchmarks.rig.servers import Served
from ml.federated.masking import Member

POLL_SECONDS = 1
CLAIM = {"examples": 1000, "loss": 0.3}

MakeUpdate = Callable[[Order, Member], bytes]


class SimulatedSite:
    def __init__(self, hub: Served, number: int, make_update: MakeUpdate, worker: Executor) -> None:
        self._make_update, self._worker = make_update, worker
        self._key, self._member = signing.new_private_key(), Member(secrets.token_bytes(32))
        self.check_ins = self.bytes_received = self.outages = 0
        self.stage: Stage | None = None
        self.held_at: Stage | None = None
        """It reports progress in this stage, and delivers nothing."""
        self._order: Order | None = None
        self._job: Future[None] | None = None

        new = {"name": f"Site {number}", "url": str(hub.admin.base_url)}
        text = hub.admin.post("/api/invitations", json=new).json()["invitation"]
        self._http = httpx.Client(
            base_url=f"{new['url']}/hub",
            headers={PROTOCOL_HEADER: PROTOCOL},
            timeout=600,
            verify=False,
        )
        secret = {"secret": InvitationText.decode(text).secret}
        member = self._call("POST", "/members", json=secret).json()
        self._http.headers["Authorization"] = f"Bearer {member['credential']}"
        self._message: Json = {
            "can_train": True,
            "can_validate": True,
            "most_images": 1024,
            "signing_key": signing.public_key(self._key),
            "automatic": True,
            "bookmark": {},
        }
        self._check_in()

    def keep_checking_in(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if phase := self._check_in():
                self._call("GET", "/news", params={"phase": phase, "seconds": POLL_SECONDS})
            else:
                stop.wait(POLL_SECONDS)

    def _check_in(self) -> str | None:
        answer = self._call("POST", "/check-in", json=self._message | {"work": self._status()})
        self.check_ins += 1
        self.bytes_received += len(answer.content)
        told = answer.json()
        self._message |= {"timeline": told["timeline"], "bookmark": told["rounds"]["bookmark"]}
        if told["members"] is not None:
            self._message["fingerprint"] = signing.fingerprint(told["members"])
        if told["promoted"]:
            self._message["knows"] = told["promoted"]["id"]
        if not told["carry_on"]:
            self._order = told["order"] and ORDERS.validate_python(told["order"])
            self._job, self.stage = None, self._order.stage if self._order else None
        if self._job and self._job.done():
            self._job.result()  # Raises what the hub refused.
        if self._order and not self._job and self.stage != self.held_at:
            self._job = self._worker.submit(self._deliver, self._order)
        phase: str | None = told["phase"]
        return phase

    def _status(self) -> Json | None:
        if self._order is None:
            return None
        which = self._order.model_dump(include={"round_number", "stage", "attempt"})
        return which | {"state": "working", "progress": time.time() % 1000 / 1000, "error": None}

    def _deliver(self, order: Order) -> None:
        path, member = f"/rounds/{order.round_number}", self._member
        match order:
            case TrainingOrder(masked=True):
                self._call("PUT", f"{path}/offer", json=self._offer(order))
            case TrainingOrder():
                claim, body = {"base": order.weights, **CLAIM}, self._make_update(order, member)
                self._call("PUT", f"{path}/update", params=claim, content=body)
            case MaskOrder(group=group):
                claim = {"attempt": order.attempt, "commitment": member.commitment(group)}
                body = b"".join([*member.sealed_shares(group), self._make_update(order, member)])
                self._call("PUT", f"{path}/masked", params=claim, content=body)
            case ReleaseOrder():
                opened = member.opened_shares(order.group, list(map(bytes.fromhex, order.sealed)))
                release = {"attempt": order.attempt, "shares": [f"{e:064x}" for e in opened]}
                self._call("PUT", f"{path}/shares", json=release)
            case ValidationOrder():
                cohorts = {"young_child": cohort_scores()}
                scores = {"weights": order.candidate.weights, "cohorts": cohorts}
                self._call("PUT", f"{path}/scores", json=scores)

    def _offer(self, order: TrainingOrder) -> Json:
        said = {"base": order.weights, "norm": 1, "exchange_key": self._member.exchange_key.hex()}
        return Offer.signed(self._key, order.terms, **said, **CLAIM).model_dump()

    def _call(self, method: str, path: str, **parts: Any) -> httpx.Response:
        while (answer := self._http.request(method, path, **parts)).status_code == 503:
            self.outages += 1
            time.sleep(POLL_SECONDS)
        return answer.raise_for_status()
