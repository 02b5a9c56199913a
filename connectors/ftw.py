"""Reads folders in the layout of Fields of The World (Kerner et al. 2025)."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pyarrow import ArrowException

from connectors.errors import VectorError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FtwChip:
    """This is one row of a chip index, with the paths of its files."""

    window_a: Path
    window_b: Path
    mask: Path | None
    split: str
    retain: bool


def find_indexes(folder: Path) -> list[Path]:
    """Return the chip indexes in a country's folder, or in a folder of countries."""
    found = sorted(folder.glob("chips_*.parquet")) or sorted(folder.glob("*/chips_*.parquet"))
    return [index for index in found if (index.parent / "s2_images").is_dir()]


def read_index(index: Path) -> list[FtwChip]:
    """Return the chips that an index lists, and warn of any whose imagery is missing."""
    try:
        table = pd.read_parquet(index)
        listed = table.assign(retain=table.get("retain", False))[["aoi_id", "split", "retain"]]
    except (ArrowException, OSError, KeyError) as error:
        raise VectorError(
            f"{index} is not an FTW index with the columns aoi_id and split. Download it again."
        ) from error
    images = index.parent / "s2_images"
    masks = index.parent / "label_masks" / "semantic_3class"
    chips = []
    for name, split, retain in listed.itertuples(index=False):
        window_a, window_b = (images / f"window_{window}" / f"{name}.tif" for window in "ab")
        mask = masks / f"{name}.tif"
        if window_a.exists() and window_b.exists():
            split = split if split in ("val", "test") else "train"
            labels = mask if mask.exists() else None
            chips.append(FtwChip(window_a, window_b, labels, split, bool(retain)))
    if missing := len(table) - len(chips):
        log.warning("%s: chips left out for a missing window: %d.", index, missing)
    return chips
