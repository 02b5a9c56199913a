"""Gets chips labelled, with `studio`, `assist`, `push`, `pull`, `review` and `qgis`."""
