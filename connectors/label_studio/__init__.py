"""Connects to open-source Label Studio 1.23: its task format, editor, API and server."""
