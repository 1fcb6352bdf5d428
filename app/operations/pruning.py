"""Deleting the files that nothing needs any more, so that training does not fill the disk."""

import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.connections import outbox
from app.core.lock import take_lock
from app.core.node import Node
from app.hub import runs
from app.jobs import queue
from app.jobs.tables import Job
from app.models import registry
from app.models.tables import ServingState, StoredVersion
from app.operations import erasing, retention, training
from app.pacs import inbox
from app.studies import measurements, orphan_files, pictures
from app.studies.tables import Prediction
from ml.files import write_atomically

KEPT_SERVED = 4
"""To roll back to, besides the first that the node served."""
KEPT_NEWEST = 3
"""Of all the weights, served or not: to start a run from, or to add the next step to."""
ABANDONED_SECONDS = 600
IMPORT_SECONDS = 24 * 3600
PREVIEW_SECONDS = 7 * 24 * 3600
_DIGEST = re.compile(r"[0-9a-f]{64}")


def discard_spent_updates(session: Session, node: Node) -> None:
    """A single site's delta says the most about its patients, so it is kept only until summed."""
    round_ = runs.open_round(session)
    needed = node.updates(round_.number).folder if round_ and not round_.aggregate_weights else None
    for folder in node.home.glob("updates/*"):
        if folder != needed:
            shutil.rmtree(folder, ignore_errors=True)


def prune(node: Node) -> None:
    if not _owns_home(node):
        return
    with node.transaction() as session:
        take_lock(session)
        held = _newest_first(node.weights.files())
        if older := held[KEPT_NEWEST:]:
            needed = _needed_weights(session)
            _delete(file for file in older if file.name not in needed)
        if node.work.exists() and not training.has_open_round(session):
            shutil.rmtree(node.work, ignore_errors=True)
        queue.forget_delivered(session, node)
    _delete(_newest_first(node.steps.files())[KEPT_NEWEST:])
    for scores in node.image_cache.glob(f"{measurements.SCORES}*"):
        if scores.stem.removeprefix(measurements.SCORES) not in node.weights:
            shutil.rmtree(scores, ignore_errors=True)
    _delete(file for file in node.precisions.glob("*") if file.stem not in node.weights)


def discard_abandoned(node: Node) -> None:
    """What a killed process or a failed commit left behind. It may be a film, or part of one."""
    for folder in (
        node.images.folder,
        node.weights.folder,
        node.steps.folder,
        node.inbox.folder,
        node.cache,
    ):
        _delete(filter(_is_abandoned, folder.rglob("*.part")))
    _delete(file for file in node.held_tables.glob("*") if _is_abandoned(file, IMPORT_SECONDS))
    previews = node.image_cache.glob(f"{pictures.PREVIEWS}/*/*")
    _delete(file for file in previews if _is_abandoned(file, PREVIEW_SECONDS))
    for mark in filter(_is_abandoned, node.images.folder.glob(f"*/*{orphan_files.MARK}")):
        orphan_files.discard(node, mark)
    with node.transaction() as session:
        inbox.forget_unfiled(session)
        outbox.forget_sent(session)
    if _owns_home(node):
        inbox.discard_files(node, [file.name for file in node.inbox.files() if _is_abandoned(file)])


def enforce_patients_rights(node: Node) -> None:
    if _owns_home(node):
        erasing.catch_up(node)
        erasing.compact_if_owed(node)
        retention.delete_expired(node)


def _is_abandoned(file: Path, seconds: float = ABANDONED_SECONDS) -> bool:
    try:
        return time.time() - file.stat().st_mtime > seconds
    except FileNotFoundError:
        return False


def _owns_home(node: Node) -> bool:
    """Pointed at another database by mistake, a node would find every file unneeded."""
    owner = node.home / "node-id"
    if not owner.exists():
        write_atomically(owner, node.id.encode())
    return owner.read_text() == node.id


def _needed_weights(session: Session) -> set[str | None]:
    state, weights = ServingState.of(session), StoredVersion.weights
    earlier = registry.served_before(session)
    versions = {state.served_version_id, state.promoted_version_id}
    versions.update(earlier[:KEPT_SERVED], earlier[-1:])
    # A study's heat map is drawn by the version that scored it.
    has_scored = exists().where(Prediction.model_version == StoredVersion.id)
    needed = set[str | None](
        session.scalars(select(weights).where(StoredVersion.id.in_(versions) | has_scored))
    )
    if round_ := runs.open_round(session):
        needed |= {round_.base_weights, round_.aggregate_weights}
    for job in session.scalars(select(Job)):
        needed.update(_DIGEST.findall(f"{job.order} {job.result}"))
    return needed


def _newest_first(files: Iterable[Path]) -> list[Path]:
    whole = (file for file in files if _DIGEST.fullmatch(file.name))
    return sorted(whole, key=lambda file: file.stat().st_mtime_ns, reverse=True)


def _delete(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
