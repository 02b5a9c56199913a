"""Makes a workspace."""

import json
import logging
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

import configs
from alearn.digests import file_digest
from alearn.errors import ModelError, WorkspaceError
from alearn.files import atomic, write_text
from alearn.imagery.agriculture import agriculture_codes
from alearn.imagery.held_out import record_trained_area, trained_area
from alearn.imagery.workspace_chips import Chips
from alearn.migrations.checkpoints import load_checkpoint
from alearn.migrations.opening import open_read_only
from alearn.migrations.schema import migrate
from alearn.model import catalogue
from alearn.model.base_imagery import BaseImagery
from alearn.model.checkpoint import Checkpoint
from alearn.model.engine import STRIDE
from alearn.model.published import PIXEL_SIZE, published_as
from alearn.model.workspace_models import trained_area_of
from alearn.settings import Settings
from alearn.states import ModelKind
from alearn.store import Model, OpenWorkspace
from alearn.store.lock import LOCK_FILE
from alearn.store.opening import open_workspace
from alearn.store.store import open_store
from alearn.store.workspace import DATABASE_FILE, SETTINGS_FILE
from alearn.words import counted
from alearn.workspace.options import InitOptions
from alearn.workspace.pooling import pool_workspace
from connectors.locations import locate, stored_location

log = logging.getLogger(__name__)

Tables = dict[str, dict[str, Any]]
"""Settings by their table in `alearn.toml`, where `general` is the top level."""

SET_BY_OPTIONS = {
    "general": ["min_field_area"],
    "model": ["base", "chip_size", "upsample", "boundary_width"],
    "landcover": ["year", "agriculture"],
}


def init(options: InitOptions) -> None:
    """Make a workspace. Its database and settings appear together, or not at all."""
    root, base, preset = options.folder.resolve(), options.base, options.preset
    if (root / SETTINGS_FILE).exists() or (root / DATABASE_FILE).exists():
        raise WorkspaceError(f"{root} is a workspace already. Use it, or choose another folder.")
    with ExitStack() as resources:
        old = resources.enter_context(open_read_only(options.from_)) if options.from_ else None
        values = _values(root, _defaults(root, preset, old), options)
        _check(Settings.validated(values, "Correct the options of init"))
        checkpoint = None
        if base.startswith(catalogue.IMAGENET):
            catalogue.imagenet_architecture(base)
        else:
            checkpoint = load_checkpoint(base)
        usual = checkpoint.preprocessing if checkpoint else catalogue.UPSAMPLED
        values["model"] = usual.model_dump(include={"upsample", "boundary_width"}) | values["model"]
        settings = Settings.model_validate(values)
        if checkpoint and not (checkpoint.lineage or published_as(base)):
            log.info(
                "%s is no published model that alearn knows. It will run with --upsample %d and be "
                "trained with --boundary-width %g. Trazo's kind need 1 and 2, and FTW's 2 and 1.",
                Path(base).name,
                settings.model.upsample,
                settings.model.boundary_width,
            )
        origin = f"workspace {old.root.name}" if old else f"preset {preset or configs.DEFAULT}"
        with atomic(root / DATABASE_FILE) as scratch:
            migrate(scratch)
            with open_store(scratch) as store:
                _fill_database(OpenWorkspace(root, settings, store, resources), checkpoint, old)
            write_text(scratch.with_name(SETTINGS_FILE), _as_toml(settings, origin))
            scratch.with_name(LOCK_FILE).touch()
    if options.from_:
        with open_workspace(root, "`alearn init`") as workspace:
            workspace.back_up()


def _defaults(root: Path, preset: str | None, old: OpenWorkspace | None) -> Tables:
    """Return a preset's settings, or the old workspace's with any named preset applied on top."""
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
    tables["landcover"]["path"] = [stored_location(locate(path, old.root), root) for path in paths]
    if settings.zones:
        tables["general"]["zones"] = stored_location(old.root / settings.zones, root)
    if instructions := settings.annotation.instructions:
        tables["annotation"]["instructions"] = stored_location(old.root / instructions, root)
    for table, values in configs.preset(preset).items() if preset else ():
        tables[table] |= values
    if paths:  # a preset's codes may belong to another legend
        tables["landcover"]["agriculture"] = settings.landcover.agriculture
    return tables


def _values(root: Path, tables: Tables, options: InitOptions) -> dict[str, Any]:
    """Return the default `tables` with the options that were given, in the form of `Settings`."""
    tables["general"]["name"] = root.name
    for table, keys in SET_BY_OPTIONS.items():
        tables[table] |= {k: value for k in keys if (value := getattr(options, k)) is not None}
    if files := [locate(path) for path in options.landcover]:
        landcover = tables["landcover"]
        landcover["agriculture"] = agriculture_codes(
            files, landcover["agriculture"], landcover.get("year"), options.agriculture is not None
        )
        landcover["path"] = [stored_location(location, root) for location in files]
    return tables.pop("general") | tables


def _check(settings: Settings) -> None:
    size = settings.model.chip_size
    if size % STRIDE:
        raise ModelError(
            f"The model cannot take chips of {size} px, as it halves them five times. Choose a "
            f"multiple of {STRIDE}, such as --chip-size {max(round(size / STRIDE), 1) * STRIDE}."
        )
    if settings.landcover.mask_predictions and not settings.landcover.path:
        log.warning("This preset restricts fields to farmland, but no --landcover was given.")


def _fill_database(
    workspace: OpenWorkspace, checkpoint: Checkpoint | None, old: OpenWorkspace | None
) -> None:
    store = workspace.store
    Chips(workspace).landcover.warn_of_other_years([workspace.settings.landcover.year])
    store.properties.set("model", workspace.settings.model.model_dump())
    if checkpoint:
        record_trained_area(store, trained_area_of(checkpoint))
        if old and "ground" not in checkpoint.lineage:
            trained_there = {model.digest for model in old.store.models.all() if model.round}
            if checkpoint.digest in trained_there:
                record_trained_area(store, trained_area(old.store))
    if old:
        added = pool_workspace(workspace, old)
        store.properties.set("generation", 1)
        chips = counted(sum(added.chips.values()), "chip")
        log.info("Copied %s from %s, of which %d are labelled.", chips, old.root, added.labelled)
        if old.store.rounds.waiting():
            log.warning("Chips still wait there. Get later labels with `alearn add %s`.", old.root)
    if checkpoint:
        _copy_base(workspace, checkpoint)
    store.commit()


def _copy_base(workspace: OpenWorkspace, checkpoint: Checkpoint) -> None:
    """Copy the base into the workspace, so that it stays fixed and moves with it."""
    settings = workspace.settings.model
    base = checkpoint.with_preprocessing(settings.upsample, settings.boundary_width)
    path = workspace.round_folder(0) / "base.ckpt"
    base.save(path)
    model = Model(
        round=0,
        kind=ModelKind.BASE,
        path=stored_location(path, workspace.root),
        digest=base.digest,
        file_digest=file_digest(path),
    )
    workspace.store.models.add([model])
    workspace.store.models.use(model)
    is_published = published_as(settings.base) is not None
    if checkpoint.lineage or is_published:  # so it is known on what imagery it was trained
        original = checkpoint.preprocessing
        metres = checkpoint.lineage.get("pixel_size", PIXEL_SIZE if is_published else None)
        imagery = BaseImagery(original.upsample, original.boundary_width, metres)
        workspace.store.properties.set("base_imagery", asdict(imagery))


def _as_toml(settings: Settings, origin: str) -> str:
    templates = Environment(loader=PackageLoader("alearn.workspace"), trim_blocks=True)
    templates.filters["toml"] = _toml_value
    template = templates.get_template("alearn.toml.jinja")
    return template.render(origin=" ".join(origin.split()), **settings.model_dump())


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {number}" for key, number in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, numbers and lists are TOML's
