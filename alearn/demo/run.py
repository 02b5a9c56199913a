"""Trains a small base model on one synthetic landscape, then works on another."""

import logging
import shutil
import tempfile
from pathlib import Path

import geopandas as gpd
import rasterio
import shapely
import torch

from alearn.demo.landscape import (
    PLAINS,
    VALLEY,
    Landscape,
    add_gap_and_cloud,
    generate,
    write_farms,
    write_zones,
)
from alearn.errors import WorkspaceError
from alearn.files import write_text
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.results import Mapped
from alearn.training.results import Finetuned
from alearn.workspace.api import Workspace

log = logging.getLogger(__name__)

CHIP_SIZE = 64
SMALL = Architecture("tu-test_resnet")  # a tiny encoder that is enough for synthetic fields
FARMS = 30
MARKER = "SYNTHETIC.txt"
NOTE = "The data is synthetic and the annotator simulated. Nothing here measures a real model."


def run_demo(folder: Path, epochs: int = 10, chips_across: int = 16) -> tuple[Finetuned, Mapped]:
    """Run the demo in `folder`, which must be new, empty, or made by an earlier demo."""
    _clear(folder)
    old = generate(folder / "data" / "plains", PLAINS, chips_across * 5 // 8 * CHIP_SIZE, seed=1)
    new = generate(folder / "data" / "valley", VALLEY, chips_across * CHIP_SIZE, seed=2)
    add_gap_and_cloud(new)
    log.info("Training a base model on synthetic plains, to stand in for a published one.")
    with tempfile.TemporaryDirectory() as scratch:
        base = _train_base(Path(scratch), old, epochs)
        workspace = Workspace.init(folder, base=base, landcover=new.landcover, chip_size=CHIP_SIZE)
    settings = workspace.root / "alearn.toml"
    write_text(settings, settings.read_text("utf-8").replace('note = ""', f'note = "{NOTE}"'))
    workspace.add(new.imagery, sheet=workspace.root / "imagery.html")
    workspace.add(old.imagery, fields=old.fields, splits=_splits(old), retain=True)
    for number, n in enumerate((6, 24), start=1):
        log.info("\nRound %d, in a valley that looks unlike the plains, with %d chips.", number, n)
        workspace.select("trazo", n, holdout=60, push=False, sheet=workspace.root / "chips.html")
        workspace.import_(new.fields)  # the true fields take the place of an annotator
        result = workspace.finetune(epochs=epochs)
    log.info("\nRound 3 checks a supplier's list of %d farms.", FARMS)
    farms = write_farms(new, FARMS)
    workspace.select(farms=farms, push=False)
    workspace.import_(new.fields)
    workspace.predict(out=workspace.root / "fields.gpkg", zones=write_zones(new), view=True)
    workspace.predict(out=workspace.root / "farms.gpkg", farms=farms, view=True)
    workspace.report()
    return result, workspace.predict(farms=farms, eudr=True, out=workspace.root / "plots.geojson")


def _clear(folder: Path) -> None:
    if (folder / MARKER).exists():
        shutil.rmtree(folder)
    elif folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise WorkspaceError(f"{folder} is not an empty folder. Use another: `alearn demo DIR`.")
    write_text(folder / MARKER, f"{NOTE}\n`alearn demo` deletes this folder when it runs again.\n")


def _splits(landscape: Landscape) -> Path:
    """Write splits that hold out the outermost chips, which lie in many different blocks."""
    with rasterio.open(landscape.imagery) as raster:
        west, south, east, north = raster.bounds
        chip = CHIP_SIZE * raster.res[0]
        crs = raster.crs
    land = shapely.box(west, south, east, north)
    val = land - shapely.box(west + chip, south, east, north - chip)
    test = land - shapely.box(west, south + chip, east - chip, north)
    path = landscape.imagery.with_name("splits.gpkg")
    gpd.GeoDataFrame({"split": ["val", "test"]}, geometry=[val, test], crs=crs).to_file(path)
    return path


def _train_base(scratch: Path, landscape: Landscape, epochs: int) -> Path:
    torch.manual_seed(0)
    Checkpoint(SMALL, weights_of(SMALL.build())).save(scratch / "untrained.ckpt")
    workspace = Workspace.init(
        scratch, base=scratch / "untrained.ckpt", chip_size=CHIP_SIZE, upsample=1, boundary_width=2
    )
    workspace.add(landscape.imagery, fields=landscape.fields, splits=_splits(landscape))
    trained = workspace.finetune("none", epochs=epochs).model
    return trained.replace(scratch / "synthetic-plains.ckpt")
