"""Presets. Each TOML file here is a crop's starting values, which `init` copies."""

import tomllib
from importlib.resources import files
from typing import Any

DEFAULT = "soy"


def preset_names() -> list[str]:
    names = (file.name for file in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def preset(name: str) -> dict[str, dict[str, Any]]:
    """A preset's tables, laid over the default's."""
    chosen = _read(name)
    return {table: values | chosen.get(table, {}) for table, values in _read(DEFAULT).items()}


def _read(name: str) -> dict[str, dict[str, Any]]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))
