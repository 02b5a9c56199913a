"""The layout, style and helpers that all HTML pages share."""
