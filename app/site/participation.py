"""What this hospital's admins agree to train in. The next check-in tells the hub."""

from pydantic import Field
from sqlalchemy.orm import Session

from app.audit import log as audit
from app.audit.tables import Topic
from app.core.fields import Input
from app.protocol.recipe import BatchSize, Epochs, InputSize
from app.site.tables import Consent


class Participation(Input, from_attributes=True):
    automatic: bool = Field(description="Whether to train in runs that other hospitals start.")
    batch_size: BatchSize | None = Field(default=None, description="Overrides each recipe's.")
    max_epochs: Epochs | None = Field(default=None, description="Left out, it stays as it is.")
    max_input_size: InputSize | None = Field(default=None, description="Likewise.")


def choose(session: Session, choice: Participation) -> None:
    consent = Consent.locked(session)
    consent.automatic, consent.batch_size = choice.automatic, choice.batch_size
    consent.max_epochs = choice.max_epochs or consent.max_epochs
    consent.max_input_size = choice.max_input_size or consent.max_input_size
    audit.record(session, Topic.ROUND, "set participation", "", choice.model_dump())


def decide(session: Session, run_id: int, take_part: bool) -> None:
    consent = Consent.locked(session)
    consent.joined_run, consent.left_run = (run_id, None) if take_part else (None, run_id)
    audit.record(session, Topic.ROUND, "joined run" if take_part else "left run", run_id)
