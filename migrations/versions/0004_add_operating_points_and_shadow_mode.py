"""Add local operating points, age bands and shadow mode"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "operating_points",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("version_id", sa.String, sa.ForeignKey("model_versions.id"), nullable=False),
        sa.Column("point_json", sa.JSON, nullable=False),
        sa.Column("applied_by", sa.String, nullable=False),
        sa.Column("applied_at", sa.DateTime, nullable=False),
        sa.Column("reverted_at", sa.DateTime),
    )
    op.create_index("ix_operating_points_version_id", "operating_points", ["version_id"])
    for table, name in (
        ("serving_state", "shadow"),
        ("studies", "validation_only"),
        ("predictions", "hidden"),
    ):
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    for table, name, kind in (
        ("images", "apparent_band", sa.String(20)),
        ("images", "age_band", sa.String(20)),
        ("images", "confirmed_frontal_by", sa.String()),
        ("predictions", "age_band", sa.String(20)),
        ("predictions", "blind_verdict", sa.String(20)),
        ("predictions", "local_point_id", sa.Integer()),
    ):
        op.add_column(table, sa.Column(name, kind))
    with op.batch_alter_table("predictions") as predictions:
        predictions.create_foreign_key(
            "fk_predictions_local_point_id", "operating_points", ["local_point_id"], ["id"]
        )
    op.drop_index("ix_images_cohorts", "images")
    cohorts = ["split", "use", "patient", "verdict", "age_band"]
    op.create_index("ix_images_cohorts", "images", cohorts)

    # The release took every hospital's patients to be 1 to 5, until an admin said otherwise.
    op.alter_column("departures", "split", new_column_name="age_band")
    op.execute("UPDATE departures SET age_band = 'young_child'")
    with op.batch_alter_table("stated_ages") as ages:
        for name in ("youngest", "oldest"):
            ages.alter_column(name, nullable=True)
    op.execute(
        "UPDATE stated_ages SET youngest = NULL, oldest = NULL WHERE youngest = 1 AND oldest = 5 "
        "AND NOT EXISTS (SELECT 1 FROM audit_log WHERE action = 'stated ages')"
    )

    # The worklist now orders by the odds against the threshold, and not by the probability.
    op.execute(
        "UPDATE studies SET priority = (SELECT "
        "CASE label WHEN 'pneumonia' THEN 4 ELSE 0 END + probability * (1 - threshold) "
        "/ (probability * (1 - threshold) + (1 - probability) * threshold) "
        "FROM predictions WHERE image_id = studies.id ORDER BY id DESC LIMIT 1) "
        "WHERE result IN ('pneumonia', 'normal') AND EXISTS (SELECT 1 FROM predictions "
        "WHERE image_id = studies.id) AND NOT EXISTS (SELECT 1 FROM images "
        "WHERE study_id = studies.id AND id != studies.id)"
    )
    # The gate no longer reads an open round's scores, so they are asked for again.
    op.execute(
        "UPDATE assignments SET state = 'waiting', progress = 0, result = NULL "
        "WHERE stage = 'validate' AND state = 'done' "
        "AND round_number IN (SELECT number FROM rounds WHERE ended_at IS NULL)"
    )
    op.execute("DELETE FROM jobs WHERE kind IN ('validate', 'try')")
