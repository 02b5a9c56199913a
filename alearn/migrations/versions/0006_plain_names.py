"""Renames some tables and columns, and makes room for each round's settings as plain values."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.drop_index("ix_chip_source_id")
    op.drop_index("ix_scoreblock_scoring_id")
    op.rename_table("source", "scene")
    op.rename_table("recall", "reviewrequest")
    op.rename_table("scoreblock", "scorechunk")
    op.execute("ALTER TABLE chip RENAME COLUMN source_id TO scene_id")
    op.execute("ALTER TABLE chip RENAME COLUMN aside TO exclusion")
    op.create_index("ix_chip_scene_id", "chip", ["scene_id"])
    op.create_index("ix_scorechunk_scoring_id", "scorechunk", ["scoring_id"])
    # `recipes.py` turns the digest into values, which takes the round's checkpoint.
    op.execute(
        "UPDATE round SET training = json_set(training, '$.recipe', NULL, '$.merge', NULL, "
        "'$.recipe_digest', json_extract(training, '$.recipe'), "
        "'$.inputs', json_extract(training, '$.inputs')) WHERE json_type(training) = 'object'"
    )
