"""Reads checkpoints from before format 0005, which do not record where they were trained."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.imagery.held_out import trained_area
from alearn.imagery.learned import TrainedArea
from alearn.labels.surveys import LABELLED_CHIPS
from alearn.migrations.opening import open_read_only
from alearn.store.workspace import LABELS_FILE, SETTINGS_FILE
from connectors.geometry import EQUAL_AREA
from connectors.vectors import in_crs, layer_names, read_polygons

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def load_checkpoint(name: str) -> "Checkpoint":
    """Load a model by its path or published name, and add its training area if that is missing."""
    from alearn.model.catalogue import load_base  # torch takes seconds to import

    checkpoint = load_base(name)
    if "ground" in checkpoint.lineage or "labels" not in checkpoint.lineage:
        return checkpoint
    if (area := _trained_area(checkpoint, Path(name))) is None:
        return checkpoint
    return replace(checkpoint, lineage={**checkpoint.lineage, "ground": area.as_json()})


def _trained_area(checkpoint: "Checkpoint", path: Path) -> TrainedArea | None:
    """Return the training area, from the workspace or the export that contains the checkpoint."""
    path = path.resolve()
    if (workspace := path.parent.parent.parent / SETTINGS_FILE).exists():
        with open_read_only(workspace.parent) as other:
            if checkpoint.digest in {model.digest for model in other.store.models.all()}:
                return trained_area(other.store)
    labels = path.with_name(LABELS_FILE)
    if LABELLED_CHIPS not in layer_names(labels):
        log.info(
            "%s is from an earlier alearn, and does not record where it was trained. Do not "
            "evaluate it on chips from that area.",
            path.name,
        )
        return None
    chips = in_crs(read_polygons(labels, LABELLED_CHIPS, ["chip_id"]), EQUAL_AREA)
    used = checkpoint.lineage["labels"]
    ids = (
        [label["chip"] for name in (split, f"retain_{split}") for label in used.get(name, ())]
        for split in ("train", "val")
    )
    return TrainedArea(*(chips[chips["chip_id"].isin(some)].union_all() for some in ids))
