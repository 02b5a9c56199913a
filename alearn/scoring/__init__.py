"""Scores chips in blocks, which any thread or machine can take."""
