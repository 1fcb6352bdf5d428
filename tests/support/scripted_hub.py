"""A real hub in this process, whose sites the test plays through the HTTP protocol."""

import functools
import threading
from dataclasses import asdict

import httpx
import numpy as np
from fastapi.testclient import TestClient
from sqlalchemy import select, update

from app.core.lock import take_lock
from app.hub import rounds
from app.hub.tables import Round
from app.jobs import running
from app.jobs.tables import Job, JobState
from app.models import registry
from app.operations import pruning
from app.protocol.invitation import InvitationText
from app.site import adoption
from ml.evaluation.metrics import Tally
from ml.federated.deltas import UPDATE_LEVELS, Delta
from ml.network.layout import SHAPES
from ml.scope.populations import DIMENSIONS
from tests.support.nodes import SPEAKING, answer_hub_calls, client_of
from worker.tasks import WORK


def constant_weights(value):
    return {name: np.full(shape, value, np.float32) for name, shape in SHAPES.items()}


@functools.cache
def constant_delta(value):
    return Delta.rounded(constant_weights(float(value)), UPDATE_LEVELS).pack()


def tally(cases=40, false_alarms=0, missed=0, margin=4.0):
    """`cases` of each class. A mistake lies beyond the other class, past any threshold."""
    normal = [1.5 * margin] * false_alarms + [-margin] * (cases - false_alarms)
    pneumonia = [-1.5 * margin] * missed + [margin] * (cases - missed)
    return Tally.of(normal + pneumonia, [0] * cases + [1] * cases)


def cohort(candidate, baseline=None):
    tallies = {"candidate": asdict(candidate), "baseline": baseline and asdict(baseline)}
    return tallies | {"centre": [0.0] * DIMENSIONS}


def states(report, stage="train"):
    return {work["site"]: work["state"] for work in report["sites"] if work["stage"] == stage}


def work_off(node):
    """What the worker would do. False if it had nothing to."""
    with node.transaction() as session:
        jobs = session.scalars(select(Job).filter_by(state=JobState.QUEUED)).all()
    for job in jobs:
        running.run(node, job.id, WORK[job.kind], threading.Event())
    return bool(jobs)


def promote(node, version):
    """As the hub would, and then as far as the node takes it by itself."""
    with node.transaction() as session:
        registry.promote(session, version)
    while adoption.advance(node):
        work_off(node)
    return version.id


class ScriptedHub:
    def __init__(self, node):
        self.node = node
        self.admin = client_of(node, "admin")
        self._anyone = client_of(node)

    def invite(self, name):
        new = {"name": name, "url": "https://hub.example.org"}
        return InvitationText.decode(
            self.admin.post("/api/invitations", json=new).json()["invitation"]
        )

    def connect(self, node, wire):
        """The node's calls to its hub come here, and are added to `wire`."""

        def relay(request):
            wire.append(request)
            response = self._anyone._transport.handle_request(request)
            return httpx.Response(response.status_code, content=response.read())

        answer_hub_calls(node, relay)

    def add_site(self, name, **presence):
        member = self.admin.post("/hub/members", json={"secret": self.invite(name).secret}).json()
        site = ScriptedSite(self, member["credential"], presence)
        site.check_in()
        return site

    def start(self, **recipe):
        opening = self.admin.post("/api/runs", json={"start": "scratch", "masked": False, **recipe})
        assert opening.status_code == 200, opening.text
        return self.step()

    def step(self):
        """What the reconciler and the worker would do, until they wait for a site."""
        while True:
            with self.node.transaction() as session:
                take_lock(session)
                rounds.advance(session, self.node.settings)
                pruning.discard_spent_updates(session, self.node)
            adoption.advance(self.node)
            if not work_off(self.node):
                return self.rounds()[-1]

    def play_round(self, site, candidate, baseline=None):
        number = self.rounds()[-1]["number"]
        site.send_update(number, 0.5).raise_for_status()
        self.step()
        site.send_scores(number, candidate, baseline).raise_for_status()
        self.step()
        return self.rounds()[number - 1]

    def rounds(self):
        return self.admin.get("/api/rounds").json()

    def stored_round(self, number):
        with self.node.transaction() as session:
            return session.get(Round, number)

    def rewrite(self, table, where=True, **values):
        """To let time pass."""
        with self.node.transaction() as session:
            session.execute(update(table).where(where).values(values))


class ScriptedSite:
    def __init__(self, hub, credential, presence):
        self._hub = hub
        headers = SPEAKING | {"Authorization": f"Bearer {credential}"}
        self.http = TestClient(hub.admin.app, headers=headers)
        self.presence = {
            "can_train": True,
            "can_validate": True,
            "most_images": 4096,
            "signing_key": "0" * 64,
            "automatic": True,
            **presence,
        }

    def check_in(self, **changes):
        self.presence |= changes
        return self.http.post("/hub/check-in", json=self.presence).raise_for_status().json()

    def report(self, state="working", stage="train", error=None):
        work = {"round_number": 1, "stage": stage, "state": state, "progress": 0.25, "error": error}
        return self.check_in(work=work)

    def send_update(self, number, value=0.0, examples=300, content=None, base=None):
        base = base or self._hub.stored_round(number).base_weights
        return self.http.put(
            f"/hub/rounds/{number}/update",
            params={"base": base, "examples": examples, "loss": 0.5},
            content=constant_delta(value) if content is None else content,
        )

    def send_scores(self, number, candidate, baseline=None, of=None, band="young_child"):
        scored = {"weights": of or self._hub.stored_round(number).aggregate_weights}
        return self.http.put(
            f"/hub/rounds/{number}/scores",
            json={"cohorts": {band: cohort(candidate, baseline)}} | scored,
        )
