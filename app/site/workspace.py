"""What a site's training keeps on disk, so that a crash costs at most an epoch."""

import secrets
import shutil
from pathlib import Path

from pydantic import BaseModel, Field

from app.core.blobs import digest_of
from app.core.node import Node
from app.protocol.orders import TrainingOrder
from app.protocol.updates import UpdateClaim
from app.site.tables import Consent
from app.studies import cohorts
from ml.federated.deltas import UPDATE_LEVELS, Delta
from ml.federated.grid import stated_norm
from ml.files import write_atomically
from ml.network import weights
from ml.network.layout import Arrays
from ml.training.examples import Example, fingerprint

_OUTCOME = "outcome.json"


class Outcome(BaseModel):
    """Kept beside its update, so that no other update can meet the same masks."""

    claim: UpdateClaim
    norm: float
    masking_seed: str = Field(default_factory=lambda: secrets.token_hex(32))
    attempt: int = 0
    context: str = ""
    """Of the latest group that the update was masked for."""
    released: bool = False
    sent_readable: bool = False

    @classmethod
    def file_for(cls, node: Node, context: str) -> Path | None:
        """Whatever has happened to the images since, the other sites still need its shares."""
        kept = node.work.glob(f"*/{_OUTCOME}")
        return next((file for file in kept if cls.read(file).context == context), None)

    @classmethod
    def read(cls, file: Path) -> "Outcome":
        return cls.model_validate_json(file.read_bytes())

    def write(self, file: Path) -> None:
        write_atomically(file, self.model_dump_json().encode())


class Workspace:
    """Named after all that decides the result, so that nothing resumes with other images."""

    def __init__(
        self, node: Node, order: TrainingOrder, batch_size: int, examples: list[Example]
    ) -> None:
        self._root, self._order = node.work, order
        self.batch_size, self.examples = batch_size, examples
        asked = order.model_dump_json(exclude={"attempt", "masked"})
        self._folder = node.work / digest_of(
            f"{asked} {batch_size} {fingerprint(examples, order.recipe.input_size)}".encode()
        )
        self.checkpoint = self._folder / "checkpoint.safetensors"
        self._delta, self.outcome_file = self._folder / "delta", self._folder / _OUTCOME

    @classmethod
    def as_it_stands(cls, node: Node, order: TrainingOrder) -> "Workspace":
        with node.transaction() as session:
            batch_size = Consent.of(session).batch_size or order.recipe.batch_size
            examples = cohorts.training_in_use(session, node)
        return cls(node, order, batch_size, examples)

    @property
    def is_begun(self) -> bool:
        return self.checkpoint.exists() or self.is_finished

    @property
    def is_finished(self) -> bool:
        return self.outcome_file.exists()

    def clear_others(self) -> None:
        keep = (self._folder, self._error_file(self._order.last_accepted).parent)
        for folder in self._root.glob("*"):
            if folder not in keep:
                shutil.rmtree(folder, ignore_errors=True)

    def finish(self, exact: Arrays, examples: int, loss: float | None) -> None:
        """Keep the update, with the rounding error that the last accepted one left.

        A private update carries none, since the hub could name one that was not private.
        """
        carried = self._error_file(self._order.last_accepted)
        if carried.exists() and not self._order.recipe.epsilon:
            for name, error in weights.as_stored(carried.read_bytes()).items():
                exact[name] += error
        # The exact loss would say much of one film.
        loss = loss and float(f"{loss:.2g}")
        claim = UpdateClaim(base=self._order.weights, examples=examples, loss=loss)
        write_atomically(self._delta, weights.to_bytes(exact))
        Outcome(claim=claim, norm=stated_norm(exact)).write(self.outcome_file)
        self.checkpoint.unlink(missing_ok=True)

    def outcome(self) -> Outcome:
        return Outcome.read(self.outcome_file)

    def exact(self) -> Arrays:
        return weights.as_stored(self._delta.read_bytes())

    def readable(self) -> bytes:
        """The same bytes for every attempt to send them."""
        delta = Delta.rounded(exact := self.exact(), UPDATE_LEVELS)
        content = delta.pack()
        self.carry(content, delta.error(exact))
        return content

    def carry(self, sent: bytes, error: Arrays) -> None:
        """An error is filed under its update's hash, and the hub's next order names the update that
        it accepted. So the error of one that was refused, or came late, is never carried."""
        if self._order.position < self._order.recipe.rounds:
            write_atomically(self._error_file(digest_of(sent)), weights.to_bytes_in_bf16(error))

    def _error_file(self, update: str | None) -> Path:
        return self._root / f"after-{update}" / "error"
