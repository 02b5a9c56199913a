"""Selects the chips of a round, with the commands `score`, `select` and `cancel`."""
