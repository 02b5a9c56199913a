"""Makes a workspace."""

import json
import logging
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment
from sqlmodel import Session

import configs
from alearn.errors import ModelError, WorkspaceError
from alearn.files import atomic, write_text
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.model.engine import STRIDE
from alearn.settings import Settings
from alearn.store import database
from alearn.store.lock import LOCK_FILE
from alearn.store.store import DATABASE_FILE, SETTINGS_FILE
from alearn.store.tables import Fact, Model
from connectors import legends
from connectors.errors import LandCoverError
from connectors.landcover import LandCover
from connectors.locations import portable

log = logging.getLogger(__name__)

BASE_FILE = "base.ckpt"


def init(root: Path, base: str, preset: str, **options: dict[str, Any]) -> None:
    """`options` holds the user's choices by table of the settings; `general` is the top level."""
    if (root / SETTINGS_FILE).exists() or (root / DATABASE_FILE).exists():
        raise WorkspaceError(f"{root} is a workspace already. Use it, or choose another folder.")
    values = _values(root, base, preset, options)
    settings = Settings.checked(values, "Correct the options of init")
    _check(settings)
    checkpoint = None
    if base.startswith(catalogue.IMAGENET):
        catalogue.imagenet_architecture(base)
    else:
        checkpoint = catalogue.load_base(base)
    own = checkpoint.preprocessing if checkpoint else catalogue.UPSAMPLED
    values["model"] = own.model_dump(include={"upsample", "boundary_width"}) | values["model"]
    settings = Settings.model_validate(values)
    with atomic(root / DATABASE_FILE) as scratch:
        kept = _keep(checkpoint, root, settings) if checkpoint else None
        _write_database(scratch, settings, kept)
        write_text(scratch.with_name(SETTINGS_FILE), _as_toml(settings, preset))
        scratch.with_name(LOCK_FILE).touch()


def _values(
    root: Path, base: str, preset: str, options: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    if preset not in configs.preset_names():
        raise WorkspaceError(
            f"There is no preset {preset!r}. Use one of: {', '.join(configs.preset_names())}."
        )
    tables = configs.preset(preset)
    tables |= {"general": {"name": root.name}, "model": {"base": base}}
    for table, chosen in options.items():
        tables[table] |= {key: value for key, value in chosen.items() if value is not None}
    landcover, given = tables["landcover"], options["landcover"]
    if given["path"]:
        landcover["agriculture"] = _agriculture(landcover, given["agriculture"] is not None)
        landcover["path"] = [portable(location, root) for location in given["path"]]
    return tables.pop("general") | tables


def _agriculture(table: dict[str, Any], is_given: bool) -> list[int]:
    """The codes to count on this map: the user's, or else the preset's in the map's own legend."""
    codes: list[int] = list(table["agriculture"])
    with LandCover(table["path"], codes, table.get("year")) as landcover:
        present = landcover.classes()
    legend = legends.recognise(present)
    if legend is legends.WORLDCOVER and not is_given:
        codes = [legends.CROPLAND, *[legends.GRASSLAND] * (legends.PASTURE in codes)]
    elif legend is legends.OTHER and not is_given:
        raise LandCoverError(
            f"{landcover.name} is neither MapBiomas nor WorldCover: it holds the codes "
            f"{legend.describe(present)}. Say which are farmland, as in --agriculture 1."
        )
    codes = legend.expand(codes)
    log.info("The land cover has %s. Agriculture is %s.", legend.name, legend.describe(codes))
    if present.isdisjoint(codes):
        hint = " Peru, Colombia and Ecuador map crops as 21." if legends.MOSAIC in present else ""
        log.warning(
            "A sample of the map holds none of these, only %s. If that is wrong, correct "
            "`agriculture` in alearn.toml.%s",
            legend.describe(present) or "no data",
            hint,
        )
    return codes


def _check(settings: Settings) -> None:
    size, landcover = settings.model.chip_size, settings.landcover
    if size % STRIDE:
        raise ModelError(
            f"The model cannot take chips of {size} px: it halves them five times. Choose a "
            f"multiple of {STRIDE}, such as --chip-size {max(round(size / STRIDE), 1) * STRIDE}."
        )
    if landcover.mask_predictions and not landcover.path:
        log.warning(
            "This preset masks predictions to land cover, but has none without --landcover."
        )


def _keep(checkpoint: Checkpoint, root: Path, settings: Settings) -> Model:
    """Copy the base in, so that it stays fixed and moves with the workspace."""
    chosen = settings.model.model_dump(include={"upsample", "boundary_width"})
    base = replace(checkpoint, preprocessing=checkpoint.preprocessing.model_copy(update=chosen))
    path = root / "rounds" / "000" / BASE_FILE
    base.save(path)
    return Model(round=0, kind="base", path=portable(path, root), digest=base.digest)


def _write_database(path: Path, settings: Settings, base: Model | None) -> None:
    database.migrate(path)
    with Session(database.connect(path)) as session:
        session.add(Fact(name="model", value=settings.model.model_dump()))
        if base:
            session.add(base)
        session.commit()


def _as_toml(settings: Settings, preset: str) -> str:
    templates = Environment(trim_blocks=True)
    templates.filters["toml"] = _toml_value
    template = templates.from_string((files(__package__) / "alearn.toml.jinja").read_text("utf-8"))
    return template.render(preset=preset, **settings.model_dump())


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {each}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers and lists are TOML's
