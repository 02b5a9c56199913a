"""Labels get a history that can be undone, and models their parents and a recorded choice."""

import json
from datetime import datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MEASURES_CODE = "43c10f278df56ca5"
"""The digest of code that gives the scores which the first format stored."""


def upgrade() -> None:
    _add_columns()
    _add_tables()
    connection = op.get_bind()
    _fill_labels(connection)
    _fill_lineage(connection)


def _add_columns() -> None:
    for name in ("round_key", "problem"):
        op.add_column("label", sa.Column(name, sa.String()))
    for name in ("presence_only", "in_bulk", "is_check", "is_review"):
        op.add_column("label", sa.Column(name, sa.Boolean(), nullable=False, server_default="0"))
    op.add_column(
        "label", sa.Column("brought_from", sa.JSON(), nullable=False, server_default="[]")
    )
    op.add_column("model", sa.Column("parents", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("model", sa.Column("file_digest", sa.String()))
    op.add_column("round", sa.Column("followed", sa.String()))
    op.add_column("pick", sa.Column("packaged", sa.JSON()))
    code = sa.Column("code", sa.String(), nullable=False, server_default=MEASURES_CODE)
    op.add_column("scoring", code)


def _add_tables() -> None:
    op.create_table(
        "recall",
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("chip_id", sa.Integer(), sa.ForeignKey("chip.id"), primary_key=True),
        sa.Column("label_id", sa.Integer(), sa.ForeignKey("label.id"), nullable=False),
        sa.Column("reason", sa.String()),
        sa.Column("offered", sa.JSON(), nullable=False),
    )
    op.create_table(
        "tasklisting",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("chip_id", sa.Integer(), sa.ForeignKey("chip.id"), nullable=False, index=True),
        sa.Column("round_key", sa.String(), nullable=False),
        sa.Column("task_id", sa.Integer(), nullable=False),
        sa.Column("listed_at", sa.String(), nullable=False),
        sa.Column("annotations", sa.JSON(), nullable=False),
    )
    op.create_table(
        "labeldecision",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("label_id", sa.Integer(), sa.ForeignKey("label.id"), nullable=False, index=True),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("made_at", sa.String(), nullable=False),
    )
    op.create_table(
        "modelchoice",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("made_at", sa.String(), nullable=False),
    )
    op.create_table(
        "output",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("path", sa.String(), nullable=False, index=True),
        sa.Column("file_digest", sa.String(), nullable=False),
        sa.Column("content", sa.String(), nullable=False),
    )


def _fill_labels(connection: sa.Connection) -> None:
    """State what the order of the rows implied.

    Files were timed to the second, and the last to arrive counted. A file that came before any
    annotator's tracing of its chip yielded to that tracing.
    """
    connection.exec_driver_sql(
        "UPDATE label SET round_key = (SELECT key FROM round WHERE number = label.round) "
        "WHERE origin = 'label-studio'"
    )
    query = "SELECT id, chip_id, origin, status, made_at FROM label ORDER BY id"
    traced = set()
    latest: dict[int, datetime] = {}
    for id, chip, origin, status, made_at in connection.exec_driver_sql(query).all():
        moment = datetime.fromisoformat(made_at)
        if origin != "label-studio":
            if chip in latest:
                moment = max(moment, latest[chip] + timedelta(microseconds=1))
            connection.exec_driver_sql(
                "UPDATE label SET made_at = ?, in_bulk = ? WHERE id = ?",
                (moment.isoformat(timespec="microseconds"), chip not in traced, id),
            )
        elif status == "labelled":
            traced.add(chip)
        latest[chip] = max(moment, latest.get(chip, moment))


def _fill_lineage(connection: sa.Connection) -> None:
    """Each round followed the last that was accepted, and a trained base has its round's file."""

    def set_parents(number: int, kind: str, parents: list[str]) -> None:
        statement = "UPDATE model SET parents = ? WHERE round = ? AND kind = ?"
        connection.exec_driver_sql(statement, (json.dumps(parents), number, kind))

    def use(name: str, since: str) -> str:
        statement = "INSERT INTO modelchoice (model, made_at) VALUES (?, ?)"
        connection.exec_driver_sql(statement, (name, since))
        return name

    rows = connection.exec_driver_sql("SELECT round, kind, path FROM model")
    paths = {(number, kind): path for number, kind, path in rows}
    if not paths:
        return
    ancestry = ["0:base"]
    in_use = use("0:base", "")
    rounds = connection.exec_driver_sql("SELECT number, state, opened_at FROM round ORDER BY 1")
    for number, state, opened_at in rounds.all():
        if (number, "finetuned") not in paths:
            continue
        tuned = f"{number}:finetuned"
        if paths[number, "finetuned"] == paths[0, "base"]:
            set_parents(0, "base", [tuned])
            set_parents(number, "merged", [tuned])
        else:
            set_parents(number, "finetuned", ancestry[-1:])
            set_parents(number, "merged", [*ancestry, tuned])
            statement = "UPDATE round SET followed = ? WHERE number = ?"
            connection.exec_driver_sql(statement, (in_use, number))
            if state == "closed":
                ancestry.append(tuned)
        if state == "closed":
            in_use = use(f"{number}:merged" if (number, "merged") in paths else tuned, opened_at)
