"""Add the indexes and summaries that keep a large node and a large federation quick"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    _outline_versions()
    op.add_column("hub_state", sa.Column("fingerprint", sa.String))
    op.add_column(
        "hub_state", sa.Column("renamings", sa.Integer, nullable=False, server_default="0")
    )
    op.add_column("membership", sa.Column("bookmark", sa.JSON))
    op.create_index("ix_rounds_ended_at", "rounds", ["ended_at"])
    op.create_index("ix_assignments_states", "assignments", ["round_number", "state"])
    op.create_index("ix_predictions_made_at", "predictions", ["made_at"])
    op.create_index("ix_images_added_at", "images", ["added_at"])
    for table, column, flag in (
        ("studies", "id", "two_patients"),
        ("studies", "id", "disputed"),
        ("studies", "id", "readers_disagree"),
        ("images", "study_id", "file_damaged"),
    ):
        op.create_index(
            f"ix_{table}_{flag}",
            table,
            [column],
            sqlite_where=sa.text(f"{flag} = 1"),
            postgresql_where=sa.text(flag),
        )
    has_band = sa.text("age_band IS NOT NULL")
    op.create_index(
        "ix_images_bands",
        "images",
        ["age_band", "use", "patient", "split", "verdict"],
        sqlite_where=has_band,
        postgresql_where=has_band,
    )
    op.create_table(
        "counted_days",
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("claim", sa.String, nullable=False),
        sa.Column("counts", sa.JSON),
    )


def _outline_versions() -> None:
    op.add_column(
        "model_versions", sa.Column("weights", sa.String, nullable=False, server_default="")
    )
    op.add_column("model_versions", sa.Column("parent_id", sa.String))
    manifest = sa.column("manifest", sa.JSON)
    versions = sa.table("model_versions", manifest, sa.column("weights"), sa.column("parent_id"))
    op.execute(
        versions.update().values(
            weights=manifest["weights"].as_string(), parent_id=manifest["parent"].as_string()
        )
    )
    op.create_index(
        "ix_model_versions_outline",
        "model_versions",
        ["added_at", "id", "weights", "parent_id", "replaced_id"],
    )
