"""Let a large DICOM be matched with its copies after it has been scored"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("images", sa.Column("overview_digest", sa.String))
    for flag in ("unmatched", "is_copy"):
        column = sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("images", column)
    for name in ("overview_digest", "unmatched"):
        op.create_index(f"ix_images_{name}", "images", [name])
