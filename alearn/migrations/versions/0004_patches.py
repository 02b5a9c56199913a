"""Picks and labels may be of a patch of their chip."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("pick", sa.Column("patch", sa.JSON(none_as_null=True)))
    op.add_column("label", sa.Column("patch", sa.JSON(none_as_null=True)))
