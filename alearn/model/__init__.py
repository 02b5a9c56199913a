"""Loads, saves and runs models, and provides the command `use`."""
