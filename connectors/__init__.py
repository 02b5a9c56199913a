"""Reads and writes external data: rasters, vectors, land cover, STAC, models and Label Studio."""
