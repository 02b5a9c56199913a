"""Writes the labelled chips in FTW's layout, with their polygons and the current model."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy import ndimage

from alearn.campaign import layers
from alearn.campaign.campaign import LABELS_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.evaluation import evaluate_models
from alearn.campaign.labelling import outlines_of
from alearn.campaign.models import checked_path, load_model, shown_as
from alearn.campaign.sets import LabelledSets
from alearn.chips.chip import BOUNDARY, INTERIOR, UNKNOWN, Example, Grid
from alearn.errors import OutputError
from alearn.files import require_room, scratch_beside
from alearn.progress import track
from alearn.report.card import credits_of, render_card
from alearn.results import Exported
from alearn.states import Split
from alearn.store.tables import Label, Model
from alearn.words import chip_list
from connectors import safe
from connectors.geometry import DEGREES
from connectors.locations import public_name
from connectors.rasters import writing

log = logging.getLogger(__name__)

BAND_NAMES = {True: ("B04", "B03", "B02", "B08"), False: ("not reflectance",) * 4}


def export(campaign: Campaign, folder: Path) -> Exported:
    folder = folder.resolve()
    chips = Chips(campaign)
    sets = LabelledSets(chips)
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise OutputError(f"{folder} exists already, and is not empty. Name a new folder.")
    labels = [
        label
        for retain in (False, True)
        for split in Split
        for label in sets.of(split, retain).labels
    ]
    if not labels:
        raise OutputError("No chip is labelled yet. Have a round labelled, then export.")
    if flagged := sets.flagged(Split.VAL) | sets.flagged(Split.TEST):
        log.warning(
            "The flagged labels of held-out %s are left out. Have them reviewed, or confirm them "
            "with `alearn labels confirm --chip ID`.",
            chip_list(flagged),
        )
    model = campaign.store.models.in_use()
    with scratch_beside(folder) as scratch:
        draft = scratch / folder.name
        for label in track(labels, "Writing chips"):
            _write_chip(sets, label, draft)
        _write_index(chips, labels, draft)
        layers.write_labels(chips, labels, draft / LABELS_FILE)
        if model:
            shutil.copyfile(checked_path(campaign, model), draft / "model.ckpt")
            (draft / "MODEL_CARD.md").write_text(_card(sets, model, labels), encoding="utf-8")
        require_room(folder.parent)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    return Exported(folder, len(labels), folder / "model.ckpt" if model else None)


def _name(label: Label) -> str:
    return f"chip{label.chip_id}"


def _write_chip(sets: LabelledSets, label: Label, folder: Path) -> None:
    """The masks follow FTW's recipe, whatever width of boundary the workspace trains with."""
    example = sets.example(label, boundary_width=1)
    chip = example.chip
    truth = example.truth
    names = BAND_NAMES[sets.chips.place(chip.id).scene.reflectance]
    is_signed = chip.bands.min() < 0 and names != BAND_NAMES[True]
    pixels = np.rint(chip.bands).astype(np.int16) if is_signed else _unsigned(chip.bands)
    rasters = {
        "s2_images/window_a": pixels[:4],
        "s2_images/window_b": pixels[4:],
        "label_masks/semantic_3class": truth[None],
        "label_masks/semantic_2class": np.where(truth == BOUNDARY, 0, truth)[None],
        "label_masks/instance": _instances(label, example)[None],
    }
    for part, bands in rasters.items():
        _write(
            folder / part / f"{_name(label)}.tif", bands, chip.grid, names, sets.chips.year(chip.id)
        )


def _unsigned(bands: NDArray[np.float32]) -> NDArray[np.uint16]:
    return np.asarray(np.rint(bands).clip(0, 2**16 - 1), np.uint16)


def _instances(label: Label, example: Example) -> NDArray[np.uint32]:
    grid = example.chip.grid
    fields = outlines_of(label).fields
    numbered, _ = ndimage.label(example.truth == INTERIOR)  # all that an FTW chip's mask tells
    if fields:
        shapes = ((field, number) for number, field in enumerate(fields, start=1))
        numbered = rasterize(shapes, numbered.shape, transform=grid.transform, dtype="uint32")
    return np.where(example.truth == UNKNOWN, 0, numbered).astype(np.uint32)


def _write(
    path: Path, bands: NDArray[np.integer], grid: Grid, names: tuple[str, ...], year: int | None
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    size = grid.size, grid.size, len(bands)
    with (
        writing(path) as name,
        rasterio.open(
            name, "w", "GTiff", *size, grid.crs, grid.transform, bands.dtype, compress="deflate"
        ) as raster,
    ):
        raster.write(bands)
        if year:
            raster.update_tags(YEAR=year)
        if len(bands) == len(names):
            raster.descriptions = names


def _write_index(chips: Chips, labels: list[Label], folder: Path) -> None:
    features: list[layers.Feature] = []
    for label in labels:
        row = chips.store.chips.get(label.chip_id)
        retain = chips.store.sources.get(row.source_id).retain
        columns = {"aoi_id": _name(label), "split": row.split.value, "retain": retain}
        features.append((row.id, chips.grid(row.id).footprint, columns))
    index = layers.table(chips, features, DEGREES, "chip_id")
    index.to_parquet(folder / f"chips_{folder.name}.parquet")
    about = {"country": folder.name, "chip_size": chips.size, "chips": len(labels)}
    (folder / f"data_config_{folder.name}.json").write_text(json.dumps(about), encoding="utf-8")


def _card(sets: LabelledSets, model: Model, labels: list[Label]) -> str:
    campaign = sets.chips.campaign
    ours = shown_as(campaign.store, model)
    shown = {(0, "base"), (ours.round, ours.kind.value)}
    rows = [row for row in evaluate_models(sets).rows if (row.round, row.model) in shown]
    is_foreign_base = model.round == 0 and not model.parents
    imagery = (_credit(sets.chips, label) for label in labels)
    base = public_name(campaign.settings.model.base)
    credits = credits_of(base, imagery, sets.chips.landcover.legend)
    return render_card(
        campaign.settings, load_model(campaign, model), is_foreign_base, rows, credits
    )


def _credit(chips: Chips, label: Label) -> str:
    part = chips.place(label.chip_id).scene.parts[0]
    if "IMG_DATA" in f"{part.location}{part.member}":
        return safe.CREDIT
    return str(chips.reader.dataset(part.location, part.member).tags().get("CREDIT", ""))
