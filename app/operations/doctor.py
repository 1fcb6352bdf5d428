"""The usual reasons why a node does not work, each checked by itself and named."""

import asyncio
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509
from kombu.exceptions import KombuError
from sqlalchemy.exc import DBAPIError

from app.accounts import users
from app.audit import verifying
from app.core import outages, tls
from app.core.database import UnsuitableDatabase, now
from app.core.errors import Problem
from app.core.formats import counted
from app.core.node import Node
from app.core.settings import Settings
from app.core.tables import NodeRecord
from app.jobs.heartbeat import has_worker
from app.jobs.queue import celery_app
from app.jobs.tables import WorkerStatus
from app.models import registry
from app.models.tables import ServingState
from app.operations import backup_format, connection_checks, readiness, retention
from app.operations.findings import Finding, Health
from app.operations.startup import open_node
from app.site.client import HubClient
from app.site.tables import Membership
from app.studies import integrity
from ml.evaluation.criteria import MIN_CASES
from ml.training.survey import survey

LOW_DISK = 2_000_000_000
READING_SECONDS = 5
"""For stored films, of which there may be terabytes. A backup reads them all."""
CHECKED_ENTRIES = 20_000
EXPIRING = timedelta(days=21)
_DAYS_LEFT = (Health.FAULT, 7), (Health.NOTE, 90)
_NO_RETENTION = "No study expires, since PNEUMOFED_RETENTION_DAYS is not set."
_HUB_ADVICE = {
    "hub_unreachable": ("hub", "Check that it is serving, its address, and any firewall between."),
    "bad_certificate": (
        "certificate",
        "If the hub has changed it, ask to be revoked and invited again.",
    ),
    "unusable_proxy": ("proxy", ""),
    "version_mismatch": ("version", ""),
    "unauthenticated": ("membership", "Ask for a new invitation."),
}


def examine(settings: Settings | None = None) -> Iterator[Finding]:
    try:
        node = open_node(settings)
    except UnsuitableDatabase as fault:
        yield Finding("database", Health.FAULT, fault.detail)
        return
    except (DBAPIError, OSError) as error:
        outage = outages.outage_of(error)
        if outage and outage.code == "disk_full":
            yield Finding("disk", Health.FAULT, outage.detail)
        else:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            yield Finding("database", Health.FAULT, f"It cannot be opened: {cause}")
        return
    yield Finding("database", Health.OK, f"{node.engine.dialect.name} answers.")
    for check in (
        _disk,
        _outlook,
        _films,
        _audit,
        _server,
        _certificate,
        _sign_on,
        _broker,
        _worker,
        _gpu,
        _model,
        _data,
        _hub,
    ):
        if finding := check(node):
            yield finding
    yield from connection_checks.examine(node)


def _disk(node: Node) -> Finding:
    try:
        node.images.check_writable()
    except OSError as error:
        detail = f"Films cannot be stored in {node.images.folder}. {error.strerror}."
        return Finding("disk", Health.FAULT, detail)
    free = shutil.disk_usage(node.home).free
    left = f"{free / 1e9:.1f} GB is free in {node.home}."
    if free < outages.ROOM_TO_TRAIN:
        needed = f"{outages.ROOM_TO_TRAIN / 1e9:g} GB"
        return Finding("disk", Health.FAULT, f"{left} Training waits until {needed} is.")
    return Finding("disk", Health.NOTE if free < LOW_DISK else Health.OK, left)


def _outlook(node: Node) -> Finding:
    outlook, days = retention.outlook(node), node.settings.retention_days
    kept = f"Unlabelled studies are kept for {counted(days, 'day')}." if days else _NO_RETENTION
    if outlook is None:
        return Finding("retention", Health.OK, kept)
    health = next((h for h, left in _DAYS_LEFT if outlook.days_until_full < left), Health.OK)
    return Finding("retention", health, f"{outlook} {kept}")


def _audit(node: Node) -> Finding:
    with node.transaction() as session:
        checked = verifying.verify(session, newest=CHECKED_ENTRIES)
    if checked.fault:
        return Finding("audit", Health.FAULT, checked.verdict)
    newest = min(checked.entries, CHECKED_ENTRIES)
    return Finding("audit", Health.OK, f"The chain is whole over its newest {newest:,} entries.")


def _sign_on(node: Node) -> Finding | None:
    if not (issuer := node.settings.oidc_issuer):
        return None
    from app.accounts import identity_provider  # Authlib is slow to load.

    try:
        asyncio.run(identity_provider.check(node.settings))
    except Problem as failure:
        return Finding("sign-on", Health.FAULT, failure.detail)
    with node.transaction() as session:
        if not users.has_admin(session):
            advice = "Create one with the link that `pneumofed serve` prints."
            return Finding(
                "sign-on", Health.NOTE, f"No local admin is there for emergencies. {advice}"
            )
    return Finding(
        "sign-on", Health.OK, f"{issuer} answers. Sign in to test the secret and groups."
    )


def _films(node: Node) -> Finding:
    read, stored = integrity.survey(node, READING_SECONDS)
    with node.transaction() as session:
        if complaint := integrity.complaint(session):
            return Finding("films", Health.FAULT, complaint)
    which = "each" if read == stored else f"each of the {read:,} last changed"
    detail = f"No file is missing of {stored:,}, and {which} matches its hash."
    return Finding("films", Health.OK, detail if stored else "None is stored yet.")


def _server(node: Node) -> Finding:
    if node.is_serving():
        with node.transaction() as session:
            url = NodeRecord.of(session).public_url
        return Finding("server", Health.OK, f"It is serving at {url}.")
    return Finding("server", Health.FAULT, "It is not running. Start it with: pneumofed serve")


def _certificate(node: Node) -> Finding | None:
    with node.transaction() as session:
        if not NodeRecord.of(session).url.startswith("https:"):
            return None
    shown, file = tls.served_files(node.settings)[0], tls.served_anchor(node.settings)
    try:
        shown_until, until = _expiry(shown), _expiry(file)
    except Problem as failure:
        return Finding("certificate", Health.FAULT, failure.detail)
    if shown_until < now():
        return Finding("certificate", Health.FAULT, f"{shown} expired on {shown_until:%Y-%m-%d}.")
    if shown == file and not node.settings.tls_certificate:
        advice = "Safari refuses one that lasts so long. The installation guide has the ways out."
        return Finding("certificate", Health.NOTE, f"{file} lasts until {until:%Y-%m-%d}. {advice}")
    health = Health.NOTE if until < now() + EXPIRING else Health.OK
    return Finding("certificate", health, f"{file} is valid until {until:%Y-%m-%d}.")


def _expiry(file: Path) -> datetime:
    return x509.load_pem_x509_certificate(tls.read_certificates(file).encode()).not_valid_after_utc


def _broker(node: Node) -> Finding:
    try:
        with celery_app(node).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0, timeout=5)
    except (KombuError, KeyError, DBAPIError) as error:
        return Finding("broker", Health.FAULT, f"It does not answer: {error}")
    return Finding("broker", Health.OK, f"{connection.transport.driver_type} answers.")


def _worker(node: Node) -> Finding:
    if has_worker(node):
        return Finding("worker", Health.OK, "It is running.")
    detail = (
        "None is running. `pneumofed serve` starts one; after --no-worker, run: pneumofed worker"
    )
    return Finding("worker", Health.FAULT, detail)


def _gpu(node: Node) -> Finding:
    with node.transaction() as session:
        found = WorkerStatus.of(session).hardware  # The worker may be on another machine.
    if found is None or not has_worker(node):
        found = asdict(survey())
    training = f"Training runs on {found['trains_on']}."
    if found["gpu_fault"]:
        return Finding(
            "gpu", Health.FAULT, f"There is an NVIDIA GPU. {found['gpu_fault']} {training}"
        )
    return Finding("gpu", Health.OK, training)


def _model(node: Node) -> Finding:
    with node.transaction() as session:
        version, state = registry.served(session), ServingState.of(session)
    if version is None:
        return Finding("model", Health.NOTE, "No version has passed validation here yet.")
    if fault := backup_format.served_weights_fault(node):
        return Finding("model", Health.FAULT, f"{fault} Roll back, or restore a backup.")
    if version.id == state.promoted_version_id:
        return Finding("model", Health.OK, f"Version {version.id} is served.")
    why = "It is pinned" if state.pinned else "`pneumofed models` says why"
    behind = f"Version {version.id} is served, not the federation's {state.promoted_version_id}."
    return Finding("model", Health.NOTE, f"{behind} {why}.")


def _data(node: Node) -> Finding:
    with node.transaction() as session:
        missing, alone = readiness.shortfalls(session), readiness.is_alone(session)
    if missing:
        return Finding("data", Health.NOTE, f"Too little data. {' '.join(missing)}")
    if alone:
        return Finding("data", Health.OK, "There are enough images for a round to be promoted.")
    together = f"{MIN_CASES} held-back images of each class over all the hospitals"
    return Finding(
        "data", Health.OK, f"Nothing is missing here. A promotion also takes {together}."
    )


def _hub(node: Node) -> Finding | None:
    with node.transaction() as session:
        state = Membership.of(session)
    if state.is_hub and not node.is_serving():
        return None
    try:
        name = HubClient.of(node).greet().name
    except Problem as failure:
        check, advice = _HUB_ADVICE.get(failure.code, ("hub", ""))
        return Finding(check, Health.FAULT, f"{failure.detail} {advice}".strip())
    except DBAPIError as error:  # The call could not be noted in the audit log.
        return Finding("hub", Health.NOTE, f"Not checked. {outages.outage_of(error) or error.orig}")
    hub = "This node's own hub" if state.is_hub else state.hub_url
    return Finding("hub", Health.OK, f"{hub} answers, and knows this hospital as {name}.")
