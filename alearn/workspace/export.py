"""Writes the labelled chips in FTW's layout, with their polygons and the model in use."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy import ndimage

from alearn.errors import OutputError
from alearn.evaluation.figures import evaluate_models
from alearn.evaluation.sets import LabelledSets
from alearn.files import require_free_space, scratch_beside
from alearn.imagery.chip import BOUNDARY, INTERIOR, UNKNOWN, Example, Grid
from alearn.imagery.workspace_chips import Chips
from alearn.labels import label_files
from alearn.labels.revisions import outlines_of
from alearn.model.workspace_models import checked_path, listed_as, load_model
from alearn.progress import track
from alearn.states import Split
from alearn.store import Label, Model, OpenWorkspace, Store
from alearn.store.workspace import LABELS_FILE
from alearn.words import chip_list
from alearn.workspace.model_card import credits_of, render_card
from alearn.workspace.results import Exported
from connectors import safe
from connectors.geometry import DEGREES
from connectors.locations import public_name
from connectors.rasters import writing

log = logging.getLogger(__name__)

CHIP_NAME = "chip{}"


def export(workspace: OpenWorkspace, folder: Path) -> Exported:
    """Write the export into a new or empty folder, which appears complete or not at all."""
    folder = folder.resolve()
    chips = Chips(workspace)
    sets = LabelledSets(workspace, chips)
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise OutputError(f"{folder} exists already, and is not empty. Name a new folder.")
    groups = (sets.of(split, retain) for retain in (False, True) for split in Split)
    labels = [label for group in groups for label in group.labels]
    if not labels:
        raise OutputError("No chip is labelled yet. Have a round labelled, then export.")
    if flagged := sets.flagged(Split.VAL) | sets.flagged(Split.TEST):
        log.warning(
            "The flagged val and test labels of %s are left out. Review them, or confirm them "
            "with `alearn labels confirm --chip ID`.",
            chip_list(flagged),
        )
    model = workspace.store.models.in_use()
    with scratch_beside(folder) as scratch:
        staged = scratch / folder.name
        for label in track(labels, "Writing chips"):
            _write_chip(sets, label, staged)
        _write_index(workspace.store, chips, labels, staged)
        label_files.write_labels(chips, labels, staged / LABELS_FILE)
        if model:
            shutil.copyfile(checked_path(workspace, model), staged / "model.ckpt")
            card = _card(workspace, sets, model, labels)
            (staged / "MODEL_CARD.md").write_text(card, encoding="utf-8")
        require_free_space(folder.parent)
        if folder.exists():
            folder.rmdir()
        staged.rename(folder)
    return Exported(folder, len(labels), folder / "model.ckpt" if model else None)


def _write_chip(sets: LabelledSets, label: Label, folder: Path) -> None:
    example = sets.stacked_example(
        label, boundary_width=1
    )  # FTW's, whatever the workspace trains with
    chip = example.chip
    truth = example.truth
    is_reflectance = sets.chips.place(chip.id).scene.reflectance
    names = ("B04", "B03", "B02", "B08") if is_reflectance else ("not reflectance",) * 4
    is_signed = chip.bands.min() < 0 and not is_reflectance
    pixels = np.rint(chip.bands)
    pixels = pixels.astype(np.int16) if is_signed else pixels.clip(0, 2**16 - 1).astype(np.uint16)
    rasters = {
        "s2_images/window_a": pixels[:4],
        "s2_images/window_b": pixels[4:],
        "label_masks/semantic_3class": truth[None],
        "label_masks/semantic_2class": np.where(truth == BOUNDARY, 0, truth)[None],
        "label_masks/instance": _instances(sets.stack(label), example)[None],
    }
    for subfolder, bands in rasters.items():
        path = folder / subfolder / f"{CHIP_NAME.format(chip.id)}.tif"
        _write(path, bands, chip.grid, names, sets.chips.year(chip.id))


def _instances(stack: list[Label], example: Example) -> NDArray[np.uint32]:
    grid = example.chip.grid
    fields = [field for label in stack for field in outlines_of(label).fields]
    numbered, _ = ndimage.label(example.truth == INTERIOR)  # an FTW chip has only its mask
    if fields:
        shapes = ((field, number) for number, field in enumerate(fields, start=1))
        numbered = rasterize(shapes, numbered.shape, transform=grid.transform, dtype="uint32")
    return np.where(example.truth == UNKNOWN, 0, numbered).astype(np.uint32)


def _write(
    path: Path, bands: NDArray[np.integer], grid: Grid, names: tuple[str, ...], year: int | None
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    profile = "GTiff", grid.size, grid.size, len(bands), grid.crs, grid.transform, bands.dtype
    with writing(path) as name, rasterio.open(name, "w", *profile, compress="deflate") as raster:
        raster.write(bands)
        if year:
            raster.update_tags(YEAR=year)
        if len(bands) == len(names):
            raster.descriptions = names


def _write_index(store: Store, chips: Chips, labels: list[Label], folder: Path) -> None:
    features: list[label_files.Feature] = []
    for label in labels:
        row = store.chips.get(label.chip_id)
        retain = store.scenes.get(row.scene_id).retain
        columns = {"aoi_id": CHIP_NAME.format(row.id), "split": row.split.value, "retain": retain}
        features.append((row.id, chips.grid(row.id).footprint, columns))
    index = label_files.table(chips, features, DEGREES, "chip_id")
    index.to_parquet(folder / f"chips_{folder.name}.parquet")
    about = {"country": folder.name, "chip_size": chips.size, "chips": len(labels)}
    (folder / f"data_config_{folder.name}.json").write_text(json.dumps(about), encoding="utf-8")


def _card(workspace: OpenWorkspace, sets: LabelledSets, model: Model, labels: list[Label]) -> str:
    ours = listed_as(workspace.store, model)
    shown = {(0, "base"), (ours.round, ours.kind.value)}
    rows = [row for row in evaluate_models(workspace, sets).rows if (row.round, row.model) in shown]
    base = public_name(workspace.settings.model.base)
    imagery = (_credit(sets.chips, label) for label in labels)
    checkpoint = load_model(workspace, model)
    return render_card(
        settings=workspace.settings,
        base=base,
        checkpoint=checkpoint,
        lineage=checkpoint.lineage if model.round or model.parents else None,
        rows=rows,
        credits=credits_of(base, imagery, sets.chips.landcover.legend),
    )


def _credit(chips: Chips, label: Label) -> str:
    part = chips.place(label.chip_id).scene.parts[0]
    if "IMG_DATA" in f"{part.location}{part.member}":
        return safe.CREDIT
    return str(chips.reader.dataset(part.location, part.member).tags().get("CREDIT", ""))
