"""Scenes, chips, splits, years and land cover, with the commands `fetch` and `relink`."""
