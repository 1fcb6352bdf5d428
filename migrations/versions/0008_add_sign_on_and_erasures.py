"""Add single sign-on, the makers and ends of tokens, and the list of erasures"""

import hashlib
import uuid

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    text, time = sa.String, sa.DateTime
    for table, columns in {
        "users": {"issuer": text, "subject": text, "display_name": text, "signed_in_at": time},
        "api_tokens": {"expires_at": time, "last_used_at": time, "user_id": sa.Integer},
    }.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    for table, name in [
        ("api_tokens", "actor"),
        ("api_tokens", "created_by"),
        ("labellings", "actor"),
    ]:
        op.add_column(table, sa.Column(name, text, nullable=False, server_default=""))
    op.create_index("ix_users_provider", "users", ["issuer", "subject"], unique=True)
    op.create_index("ix_audit_log_actor", "audit_log", ["actor"])
    op.create_table(
        "erasures",
        sa.Column("id", text, primary_key=True),
        sa.Column("key", text, nullable=False, index=True),
        sa.Column("patient", text, nullable=False, index=True),
        sa.Column("issuer", text, nullable=False),
    )
    with op.batch_alter_table("departures") as departures:
        departures.alter_column("verdict", nullable=True)
    op.execute(
        "UPDATE labellings SET actor = CASE "
        "WHEN labelled_by = 'command line' THEN labelled_by "
        "WHEN labelled_by IN (SELECT name FROM users) THEN 'user ' || labelled_by "
        "ELSE 'token ' || labelled_by END"
    )
    _find_makers(op.get_bind())
    _forget_deleted_patients(op.get_bind())


def _find_makers(connection: sa.Connection) -> None:
    """The audit log has an entry for each token, in the same order."""
    issued = "SELECT subject, actor FROM audit_log WHERE action = 'issued token' ORDER BY number"
    makers: dict[str, list[str]] = {}
    for name, actor in connection.execute(sa.text(issued)):
        makers.setdefault(name, []).append(actor)
    noting = sa.text(
        "UPDATE api_tokens SET actor = 'token ' || name, created_by = :maker, "
        "user_id = (SELECT id FROM users WHERE 'user ' || users.name = :actor) WHERE id = :id"
    )
    for token in connection.execute(sa.text("SELECT id, name FROM api_tokens ORDER BY id")).all():
        maker = (makers.get(token.name) or ["unknown"]).pop(0)
        connection.execute(noting, {"id": token.id, "maker": maker, "actor": maker})


def _forget_deleted_patients(connection: sa.Connection) -> None:
    """A deleted image's departure kept its diagnosis, beside a hash of the patient's id."""
    patients = connection.scalars(sa.text("SELECT DISTINCT patient FROM studies"))
    people = {hashlib.sha256(str(patient).encode()).hexdigest() for patient in patients}
    aliases = {person: person for person in people}
    deleted = (
        "SELECT image_id, person FROM departures WHERE image_id NOT IN (SELECT id FROM images)"
    )
    forgetting = sa.text(
        "UPDATE departures SET image_id = :random, person = :alias, verdict = NULL "
        "WHERE image_id = :id"
    )
    for image_id, person in connection.execute(sa.text(deleted)).all():
        alias = aliases.setdefault(person, uuid.uuid4().hex)
        connection.execute(forgetting, {"id": image_id, "random": uuid.uuid4().hex, "alias": alias})
