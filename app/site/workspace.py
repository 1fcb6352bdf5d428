"""What a site's training keeps on disk, so that a crash costs at most an epoch."""

import shutil
from pathlib import Path

from app.core.blobs import digest_of
from app.core.node import Node
from app.protocol.messages import TrainingOrder, UpdateClaim
from ml.federated.deltas import UPDATE_LEVELS, Delta
from ml.files import write_atomically
from ml.network import weights
from ml.training.dataset import Dataset
from ml.training.local_training import Update


class Workspace:
    """Named after all that decides the result, so that nothing resumes with other images."""

    def __init__(self, node: Node, order: TrainingOrder, batch_size: int, dataset: Dataset) -> None:
        self._root, self._order = node.work, order
        inputs = f"{order.model_dump_json()} {batch_size} {dataset.fingerprint()}"
        self._folder = node.work / digest_of(inputs.encode())
        self.checkpoint = self._folder / "checkpoint.safetensors"
        self._delta, self._claim = self._folder / "delta", self._folder / "claim.json"

    @property
    def is_begun(self) -> bool:
        return self.checkpoint.exists() or self.is_finished

    @property
    def is_finished(self) -> bool:
        return self._claim.exists()

    def clear_others(self) -> None:
        keep = (self._folder, self._error_folder(self._order.last_accepted))
        for folder in self._root.glob("*"):
            if folder not in keep:
                shutil.rmtree(folder, ignore_errors=True)

    def finish(self, update: Update) -> None:
        """Round the update, with the error that the last accepted one left, and keep both.

        An error is filed under its update's hash, and the hub's next order names the update that
        it accepted. So the error of one that was refused, or came late, is never carried.
        """
        exact, carried = update.delta, self._error_folder(self._order.last_accepted) / "error"
        if carried.exists():
            for name, error in weights.as_stored(carried.read_bytes()).items():
                exact[name] += error
        delta = Delta.rounded(exact, UPDATE_LEVELS)
        content = delta.pack()
        if self._order.position < self._order.recipe.rounds:
            error_file = self._error_folder(digest_of(content)) / "error"
            write_atomically(error_file, weights.to_bytes(delta.error(exact)))
        claim = UpdateClaim(base=self._order.weights, examples=update.examples, loss=update.loss)
        write_atomically(self._delta, content)
        write_atomically(self._claim, claim.model_dump_json().encode())
        self.checkpoint.unlink(missing_ok=True)

    def outgoing(self) -> tuple[UpdateClaim, bytes]:
        """The same bytes for every attempt to send them."""
        return UpdateClaim.model_validate_json(self._claim.read_bytes()), self._delta.read_bytes()

    def _error_folder(self, update: str | None) -> Path:
        return self._root / f"after-{update}"
