"""Scores chips in blocks: in threads on this machine, or on the workers of a Dask cluster."""
