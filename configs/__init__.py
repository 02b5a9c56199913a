"""Reads the presets. Each TOML file here has the settings that `init` copies for one crop."""

import tomllib
from importlib.resources import files
from typing import Any

DEFAULT = "soy"


def preset_names() -> list[str]:
    """Return the names that `preset` accepts."""
    names = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def preset(name: str) -> dict[str, dict[str, Any]]:
    """Return a preset's TOML tables, with missing values taken from the default preset."""
    chosen = _read(name)
    return {table: values | chosen.get(table, {}) for table, values in _read(DEFAULT).items()}


def _read(name: str) -> dict[str, dict[str, Any]]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))
