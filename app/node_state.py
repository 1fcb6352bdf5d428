"""The one row that says who this node is, what it serves and which hub it follows."""

import secrets
from datetime import datetime

from sqlalchemy import ForeignKey, select, text
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.database import Json, Table

DEFAULT_MAX_EPOCHS = 20
DEFAULT_MAX_INPUT_SIZE = 384


def new_timeline() -> str:
    return secrets.token_hex(6)


class NodeState(Table):
    __tablename__ = "node"

    id: Mapped[str] = mapped_column(primary_key=True)
    url: Mapped[str] = mapped_column(default="http://127.0.0.1:8000")
    """Where `serve` last listened, as this machine reaches it."""
    public_url: Mapped[str] = mapped_column(default="http://127.0.0.1:8000")
    reconciled_at: Mapped[datetime | None]
    worker_seen_at: Mapped[datetime | None]
    worker_hardware: Mapped[Json | None]
    audit_length: Mapped[int] = mapped_column(default=0)
    audit_head: Mapped[str] = mapped_column(default="")

    promoted_version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))
    """The federation's version: the last that passed the hub's gate."""
    served_version_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))
    """This node's. It follows the federation's once that has passed here, unless it is pinned."""
    pinned: Mapped[bool] = mapped_column(default=False)

    timeline: Mapped[str] = mapped_column(default=new_timeline)
    """The hub's. A restored hub takes a new one, since it will number some rounds again."""
    hub_url: Mapped[str | None]
    """None while this node is its own hub."""
    hub_certificate: Mapped[str | None]
    """The only one trusted for the hub. None if a certificate authority vouches for it."""
    hub_error: Mapped[str | None]
    site_name: Mapped[str]
    site_credential: Mapped[str]
    """The only secret kept readable, because the node has to present it."""

    automatic: Mapped[bool] = mapped_column(default=False)
    batch_size: Mapped[int | None]
    max_epochs: Mapped[int] = mapped_column(default=DEFAULT_MAX_EPOCHS)
    max_input_size: Mapped[int] = mapped_column(default=DEFAULT_MAX_INPUT_SIZE)
    youngest: Mapped[int] = mapped_column(default=1)
    oldest: Mapped[int] = mapped_column(default=5)
    """The ages of this hospital's labelled patients. Until stated, those of the public films."""
    joined_run: Mapped[int | None]
    left_run: Mapped[int | None]

    @property
    def is_hub(self) -> bool:
        return self.hub_url is None


_STATE = select(NodeState)
_TOUCH = text("UPDATE node SET url = url")


def node_state(session: Session) -> NodeState:
    return session.scalars(_STATE).one()


def take_lock(session: Session) -> None:
    """Make every other caller wait until this transaction ends, in either database."""
    session.flush()
    session.connection().execute(_TOUCH)
    session.expire_all()


def lock_node(session: Session) -> NodeState:
    take_lock(session)
    return node_state(session)
