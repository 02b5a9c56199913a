"""Label Studio, open source, 1.23: its task format, its screen, its API and its server."""
