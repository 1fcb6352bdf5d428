"""Add the audit log, deadlines and adoption"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "audit_log",
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.Column("topic", sa.String(20), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("detail", sa.String(), nullable=False),
        sa.Column("hash", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_audit_log")),
    )
    op.create_index("ix_audit_log_repeats", "audit_log", ["subject", "actor", "number"])
    op.create_index(op.f("ix_audit_log_topic"), "audit_log", ["topic"])
    op.create_index(op.f("ix_predictions_model_version"), "predictions", ["model_version"])

    for table, name, kind, default in (
        ("assignments", "active_at", sa.DateTime(), "1970-01-01 00:00:00"),
        ("jobs", "furthest", sa.Double(), "0"),
        ("model_versions", "passed_gate", sa.Boolean(), sa.false()),
        ("model_versions", "trial_json", sa.JSON(), None),
        ("model_versions", "replaced_id", sa.String(), None),
        ("node", "public_url", sa.String(), ""),
        ("node", "worker_seen_at", sa.DateTime(), None),
        ("node", "worker_hardware", sa.JSON(), None),
        ("node", "audit_length", sa.Integer(), "0"),
        ("node", "audit_head", sa.String(), ""),
        ("node", "promoted_version_id", sa.String(), None),
        ("node", "pinned", sa.Boolean(), sa.false()),
        ("node", "timeline", sa.String(), "0"),
        ("node", "hub_certificate", sa.String(), None),
        ("node", "max_epochs", sa.Integer(), "20"),
        ("node", "max_input_size", sa.Integer(), "384"),
        ("rounds", "deadline", sa.DateTime(), None),
        ("sites", "labels_swapped", sa.Boolean(), sa.false()),
        ("sites", "most_images", sa.Integer(), "0"),
    ):
        op.add_column(
            table, sa.Column(name, kind, nullable=default is None, server_default=default)
        )
    with op.batch_alter_table("node") as node:
        node.create_foreign_key(
            op.f("fk_node_promoted_version_id"), "model_versions", ["promoted_version_id"], ["id"]
        )

    op.execute("UPDATE node SET promoted_version_id = served_version_id, public_url = url")
    op.execute(
        "UPDATE model_versions SET passed_gate = TRUE WHERE id NOT IN "
        "(SELECT version_id FROM rounds WHERE version_id IS NOT NULL AND NOT served)"
    )
    # An open round's deltas and orders are in a form that nodes no longer read.
    op.execute("DELETE FROM jobs")
    op.execute(
        "UPDATE rounds SET state = 'cancelled', run_ending = 'cancelled', ended_at = opened_at, "
        "outcome = 'The hub was upgraded.' WHERE ended_at IS NULL"
    )
