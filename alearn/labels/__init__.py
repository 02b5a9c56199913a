"""Stores labels as polygons with a history, and provides the commands `import` and `labels`."""
