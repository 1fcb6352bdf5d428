"""Which films a version may have trained on, and so cannot be judged by."""

import json

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.models import registry
from app.models.tables import StoredVersion
from app.models.version import ModelVersion
from app.studies.tables import Image

FINGERPRINT_LENGTH = 10
"""How much of each public training film's pixel digest the package holds."""


class TrainingHistory:
    """It errs towards yes: a round's version counts as trained on all that any round took here."""

    def __init__(self, session: Session, version: ModelVersion) -> None:
        trained = select(Image.pixel_digest, Image.patient).where(Image.last_round.is_not(None))
        rows = [] if version.is_shipped else session.connection().execute(trained).all()
        self._patients = {patient for _, patient in rows if patient}
        self._films = {digest[:FINGERPRINT_LENGTH] for digest, _ in rows}
        first = _first_ancestor(session, version)
        public = json.loads((registry.SHIPPED / "training_films.json").read_bytes())
        for source, fingerprints in public.items():
            if first is None or (first.is_shipped and source in first.origin):
                self._films.update(fingerprints)

    def includes(self, pixel_digest: str, patient: str | None) -> bool:
        return pixel_digest[:FINGERPRINT_LENGTH] in self._films or patient in self._patients


def _first_ancestor(session: Session, version: ModelVersion) -> ModelVersion | None:
    """None if the node does not hold the whole line."""
    parents = dict(session.execute(select(StoredVersion.id, StoredVersion.parent_id)).all())
    step: str = version.id
    while parent := parents.get(step):
        step = parent
    return registry.get(session, step) if step in parents else None
