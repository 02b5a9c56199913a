"""Makes a workspace."""

import json
import logging
from contextlib import ExitStack
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment

import configs
from alearn.campaign.campaign import DATABASE_FILE, SETTINGS_FILE, Campaign
from alearn.campaign.held_out import learned_ground, record_learned
from alearn.campaign.landcover import ConfiguredLandCover
from alearn.campaign.lock import LOCK_FILE
from alearn.campaign.older_models import ground_of_checkpoint
from alearn.campaign.opening import open_campaign, open_other
from alearn.campaign.retained import BaseImagery
from alearn.campaign.transfer import bring
from alearn.digests import file_digest
from alearn.errors import ModelError, WorkspaceError
from alearn.files import atomic, write_text
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.model.engine import STRIDE
from alearn.settings import Settings
from alearn.states import ModelKind
from alearn.store import database
from alearn.store.store import open_store
from alearn.store.tables import Model
from alearn.words import counted
from connectors import legends
from connectors.errors import LandCoverError
from connectors.landcover import LandCover
from connectors.locations import locate, portable

log = logging.getLogger(__name__)

BASE_FILE = "base.ckpt"


Tables = dict[str, dict[str, Any]]
"""Settings by their table in `alearn.toml`; `general` is the top level."""


def init(root: Path, base: str, preset: str | None, source: Path | None, options: Tables) -> None:
    """`source` is a workspace to take over from. `options` that are None were not given."""
    if (root / SETTINGS_FILE).exists() or (root / DATABASE_FILE).exists():
        raise WorkspaceError(f"{root} is a workspace already. Use it, or choose another folder.")
    with ExitStack() as resources:
        old = resources.enter_context(open_other(source)) if source else None
        values = _values(root, base, _defaults(root, preset, old), options)
        _check(Settings.checked(values, "Correct the options of init"))
        checkpoint = None
        if base.startswith(catalogue.IMAGENET):
            catalogue.imagenet_architecture(base)
        else:
            checkpoint = catalogue.load_base(base)
        usual = checkpoint.preprocessing if checkpoint else catalogue.UPSAMPLED
        values["model"] = usual.model_dump(include={"upsample", "boundary_width"}) | values["model"]
        settings = Settings.model_validate(values)
        origin = (
            f"the workspace {old.root.name}" if old else f"the preset {preset or configs.DEFAULT}"
        )
        with atomic(root / DATABASE_FILE) as scratch:
            database.migrate(scratch)
            with open_store(scratch) as store:
                _fill(Campaign(root, settings, store, resources), checkpoint, old)
            write_text(scratch.with_name(SETTINGS_FILE), _as_toml(settings, origin))
            scratch.with_name(LOCK_FILE).touch()
    if source:
        with open_campaign(root, "`alearn init`") as campaign:
            campaign.back_up()


def _defaults(root: Path, preset: str | None, old: Campaign | None) -> Tables:
    """The old workspace's settings, under those of a preset if one is named."""
    if preset and preset not in configs.preset_names():
        raise WorkspaceError(
            f"There is no preset {preset!r}. Use one of: {', '.join(configs.preset_names())}."
        )
    if old is None:
        return configs.preset(preset or configs.DEFAULT) | {"general": {}, "model": {}}
    settings = old.settings
    tables: Tables = settings.model_dump(include={"landcover", "training", "annotation"})
    tables["general"] = settings.model_dump(include={"note", "min_field_area", "seed", "device"})
    tables["model"] = {"chip_size": settings.model.chip_size}
    paths = settings.landcover.path
    tables["landcover"]["path"] = [portable(locate(path, old.root), root) for path in paths]
    if settings.zones:
        tables["general"]["zones"] = portable(old.root / settings.zones, root)
    if instructions := settings.annotation.instructions:
        tables["annotation"]["instructions"] = portable(old.root / instructions, root)
    for table, values in configs.preset(preset).items() if preset else ():
        tables[table] |= values
    if paths:  # a preset's codes may be another legend's
        tables["landcover"]["agriculture"] = settings.landcover.agriculture
    return tables


def _values(root: Path, base: str, tables: Tables, options: Tables) -> dict[str, Any]:
    tables["general"]["name"] = root.name
    tables["model"]["base"] = base
    for table, chosen in options.items():
        tables[table] |= {key: value for key, value in chosen.items() if value is not None}
    landcover = tables["landcover"]
    given = options["landcover"]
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
    size = settings.model.chip_size
    landcover = settings.landcover
    if size % STRIDE:
        raise ModelError(
            f"The model cannot take chips of {size} px: it halves them five times. Choose a "
            f"multiple of {STRIDE}, such as --chip-size {max(round(size / STRIDE), 1) * STRIDE}."
        )
    if landcover.mask_predictions and not landcover.path:
        log.warning(
            "This preset masks predictions to land cover, but has none without --landcover."
        )


def _fill(campaign: Campaign, checkpoint: Checkpoint | None, old: Campaign | None) -> None:
    store = campaign.store
    ConfiguredLandCover(campaign).warn_of_other_years([campaign.settings.landcover.year])
    store.properties.set("model", campaign.settings.model.model_dump())
    if checkpoint:
        record_learned(store, ground_of_checkpoint(checkpoint, Path(campaign.settings.model.base)))
        trained_there = (
            {model.digest for model in old.store.models.all() if model.round} if old else ()
        )
        if old and checkpoint.digest in trained_there and "ground" not in checkpoint.lineage:
            record_learned(store, learned_ground(old.store))
    if old:
        added = bring(campaign, old)
        store.properties.set("generation", 1)
        chips = counted(sum(added.chips.values()), "chip")
        log.info("Took over %s from %s, of which %d are labelled.", chips, old.root, added.labelled)
        if old.store.rounds.waiting():
            log.warning("Chips still wait there. `alearn add %s` takes later labels.", old.root)
    if checkpoint:
        _keep_base(campaign, checkpoint)
    store.commit()


def _keep_base(campaign: Campaign, checkpoint: Checkpoint) -> None:
    """Copy the base in, so that it stays fixed and moves with the workspace."""
    settings = campaign.settings.model
    base = checkpoint.fed(settings.upsample, settings.boundary_width)
    path = campaign.round_folder(0) / BASE_FILE
    base.save(path)
    model = Model(
        round=0,
        kind=ModelKind.BASE,
        path=portable(path, campaign.root),
        digest=base.digest,
        file_digest=file_digest(path),
    )
    campaign.store.models.add([model])
    campaign.store.models.use(model)
    if checkpoint.lineage:  # alearn trained it, so it knows its own imagery
        usual = checkpoint.preprocessing
        known = BaseImagery(
            usual.upsample, usual.boundary_width, checkpoint.lineage.get("pixel_size")
        )
        campaign.store.properties.set("base_imagery", asdict(known))


def _as_toml(settings: Settings, origin: str) -> str:
    templates = Environment(trim_blocks=True)
    templates.filters["toml"] = _toml_value
    template = templates.from_string((files(__package__) / "alearn.toml.jinja").read_text("utf-8"))
    return template.render(origin=" ".join(origin.split()), **settings.model_dump())


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {number}" for key, number in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers and lists are TOML's
