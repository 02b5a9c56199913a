"""Labels keep their fields whole and may cover any part of a chip, so that several can count."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("label", sa.Column("whole_fields", sa.LargeBinary()))
    op.add_column("label", sa.Column("part", sa.String()))
    op.add_column("label", sa.Column("for_map", sa.Boolean(), nullable=False, server_default="0"))
    op.add_column("chip", sa.Column("stack", sa.JSON(none_as_null=True)))
    op.add_column("pick", sa.Column("answer_id", sa.Integer()))
    op.add_column("pick", sa.Column("farms", sa.LargeBinary()))
    op.add_column("pick", sa.Column("outlines", sa.LargeBinary()))
