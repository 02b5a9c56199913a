"""The outside world: rasters, land-cover maps, vector files, model downloads, Label Studio."""
