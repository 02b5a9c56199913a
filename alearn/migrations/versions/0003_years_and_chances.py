"""Scenes get their year and fill value, test chips their chance, and picks their minutes."""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("source", sa.Column("year", sa.Integer()))
    op.add_column("source", sa.Column("nodata", sa.Float()))
    op.add_column("source", sa.Column("cohort", sa.String()))
    op.add_column("chip", sa.Column("chance", sa.Float()))
    op.add_column("metric", sa.Column("by_size", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("pick", sa.Column("minutes", sa.Float()))
    _fill_years(op.get_bind())


def _fill_years(connection: sa.Connection) -> None:
    """`fetch` named its folders for their year."""
    for id, files in connection.exec_driver_sql("SELECT id, files FROM source").all():
        if fetched := re.match(r"imagery/(20\d\d)-[0-9a-f]{6}/", json.loads(files)[0]["path"]):
            statement = "UPDATE source SET year = ? WHERE id = ?"
            connection.exec_driver_sql(statement, (int(fetched[1]), id))
