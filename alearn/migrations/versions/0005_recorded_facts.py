"""Records how chips were held out and drawn, where labels came from, and each round's result."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    held_out_by = sa.Column("held_out_by", sa.String(), nullable=False, server_default="blocks")
    op.add_column("source", held_out_by)
    earlier_pixels = sa.Column("earlier_pixels", sa.JSON(), nullable=False, server_default="[]")
    op.add_column("source", earlier_pixels)
    op.add_column("chip", sa.Column("drawn", sa.Boolean(), nullable=False, server_default="0"))
    op.add_column("chip", sa.Column("stratum", sa.String()))
    op.add_column("label", sa.Column("handout", sa.String()))
    op.add_column("round", sa.Column("result", sa.String()))
    connection = op.get_bind()
    _fill_draws(connection)
    _fill_rounds(connection)
    op.execute("ALTER TABLE chip DROP COLUMN chance")


def _fill_draws(connection: sa.Connection) -> None:
    """A chip was drawn if it was sent as a held-out one, here or in a pooled workspace.

    Before cohorts were recorded, a draw is taken to have covered the scenes up to the last that
    it reached.
    """
    connection.exec_driver_sql(
        "UPDATE chip SET drawn = 1 WHERE split != 'train' AND ("
        "id IN (SELECT chip_id FROM pick WHERE strategy = 'holdout') "
        "OR source_id IN (SELECT id FROM source WHERE cohort != 'census') "
        "AND (chance IS NOT NULL OR id IN (SELECT chip_id FROM label WHERE brought_from != '[]')))"
    )
    connection.exec_driver_sql(
        "UPDATE source SET cohort = 'unrecorded' WHERE cohort IS NULL "
        "AND id <= (SELECT max(source_id) FROM chip WHERE drawn)"
    )


def _fill_rounds(connection: sa.Connection) -> None:
    """A round ended with its merged model, if it had one.

    The digest of its imagery is dropped, since imagery is now known by its pixels.
    """
    query = "SELECT number, training FROM round ORDER BY number"
    before = 0
    for number, stored in connection.exec_driver_sql(query).all():
        if not (training := json.loads(stored or "null")):
            continue
        last = "SELECT coalesce(max(id), 0) FROM label WHERE coalesce(round, 0) <= ?"
        training["last_label"] = connection.exec_driver_sql(last, (number,)).scalar()
        rests = (
            "SELECT count(*) FROM pick JOIN chip ON chip.id = pick.chip_id "
            "JOIN label ON label.id = chip.label_id "
            "WHERE pick.round = ? AND pick.patch IS NULL AND label.patch IS NULL "
            "AND pick.chip_id IN (SELECT chip_id FROM label WHERE patch IS NOT NULL)"
        )
        completed = connection.exec_driver_sql(rests, (number,)).scalar_one()
        training["new_chips"] = max(training["chips"] - before, 0) + completed
        training["choice"] = None
        training.pop("inputs", None)
        before = training["chips"]
        connection.exec_driver_sql(
            "UPDATE round SET training = ?, result = "
            "(SELECT number || ':' || max(kind) FROM model WHERE model.round = number) "
            "WHERE number = ?",
            (json.dumps(training), number),
        )
