"""Alembic's scripts. Revisions are numbered in order, with four digits."""
