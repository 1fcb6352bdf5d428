"""Split the node's row by purpose, and give studies their images

Each study becomes a study with one image, and both keep its id. What only the stored files can
tell is filled in afterwards, by `app.studies.backfill`.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _split_node()
    _add_images()
    op.execute("UPDATE jobs SET slot = 'adoption' WHERE slot = 'trial'")


def _required(name: str, kind: type[sa.types.TypeEngine[Any]]) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _optional(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String) for name in names]


def _split_node() -> None:
    versions = "promoted_version_id", "served_version_id"
    tables: dict[str, list[sa.Column[Any]]] = {
        "node_lock": [],
        "audit_head": [_required("length", sa.Integer), _required("hash", sa.String)],
        "serving_state": [
            *(sa.Column(name, sa.String, sa.ForeignKey("model_versions.id")) for name in versions),
            _required("pinned", sa.Boolean),
        ],
        "worker_status": [sa.Column("seen_at", sa.DateTime), sa.Column("hardware", sa.JSON)],
        "hub_state": [_required("timeline", sa.String)],
        "membership": [
            *_optional("hub_url", "hub_certificate", "hub_error", "timeline"),
            _required("site_name", sa.String),
            _required("site_credential", sa.String),
        ],
        "consent": [
            _required("automatic", sa.Boolean),
            *(sa.Column(name, sa.Integer) for name in ("joined_run", "left_run", "batch_size")),
            _required("max_epochs", sa.Integer),
            _required("max_input_size", sa.Integer),
        ],
        "stated_ages": [_required("youngest", sa.Integer), _required("oldest", sa.Integer)],
    }
    was_called = {
        "length": "audit_length",
        "hash": "audit_head",
        "seen_at": "worker_seen_at",
        "hardware": "worker_hardware",
    }
    moved: set[str] = set()
    for table, columns in tables.items():
        key = sa.Column("id", sa.Integer, primary_key=True, autoincrement=False)
        op.create_table(table, key, *columns)
        sources = [was_called.get(column.name, column.name) for column in columns]
        op.execute(f"INSERT INTO {table} SELECT {', '.join(['1', *sources])} FROM node")
        moved.update(sources)
    with op.batch_alter_table("node") as node:
        for name in sorted(moved):
            node.drop_column(name)


def _add_images() -> None:
    op.create_table(
        "images",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("study_id", sa.String, sa.ForeignKey("studies.id"), nullable=False),
        *(_required(name, sa.String) for name in ("digest", "pixel_digest", "file_name")),
        _required("added_at", sa.DateTime),
        sa.Column("is_dicom", sa.Boolean),
        *_optional("series_instance_uid", "sop_instance_uid", "modality", "view", "machine"),
        sa.Column("age_years", sa.Double),
        _required("frontal_chest", sa.Boolean),
        sa.Column("verdict", sa.String(20)),
        sa.Column("patient", sa.String),
        sa.Column("split", sa.String(20)),
        sa.Column("use", sa.String(20), nullable=False),
        sa.Column("last_round", sa.Integer),
    )
    moved = ["digest", "pixel_digest", "frontal_chest", "split", "use", "last_round"]
    copied = ", ".join(["id", "file_name", "added_at", "verdict", "patient", *moved])
    op.execute(f"INSERT INTO images (study_id, {copied}) SELECT id, {copied} FROM studies")

    for index in ("cohorts", "digest", "pixel_digest", "worklist"):
        op.drop_index(f"ix_studies_{index}", "studies")
    # Not in batch mode, which would drop and copy a table that others refer to.
    for name in moved:
        op.drop_column("studies", name)
    texts = "study_instance_uid accession_number accession_key issuer other_names"
    for column in _optional(*texts.split()):
        op.add_column("studies", column)
    op.add_column("studies", sa.Column("stated_age", sa.Double))
    for name in ("patient_guessed", "reopened"):
        op.add_column(
            "studies", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        )
    op.execute(
        "UPDATE studies SET stated_age = (SELECT age_years FROM predictions "
        "WHERE study_id = studies.id AND age_years IS NOT NULL ORDER BY id DESC LIMIT 1)"
    )

    op.drop_index("ix_predictions_study_id", "predictions")
    with op.batch_alter_table("predictions") as predictions:
        predictions.drop_constraint("fk_predictions_study_id", type_="foreignkey")
        predictions.alter_column("study_id", new_column_name="image_id")
    with op.batch_alter_table("predictions") as predictions:
        predictions.create_foreign_key("fk_predictions_image_id", "images", ["image_id"], ["id"])
    op.alter_column("departures", "study_id", new_column_name="image_id")

    for table, columns in {
        "predictions": "image_id",
        "studies": "study_instance_uid accession_key patient issuer",
        "images": "study_id digest pixel_digest is_dicom series_instance_uid sop_instance_uid "
        "view machine",
    }.items():
        for name in columns.split():
            op.create_index(f"ix_{table}_{name}", table, [name])
    op.create_index("ix_images_cohorts", "images", ["split", "use", "patient", "verdict"])
    worklist = ["priority", "id", "result", "verdict", "reopened", "read_at"]
    op.create_index("ix_studies_worklist", "studies", worklist)
