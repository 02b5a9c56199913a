"""Finds the ground that a model has learned from, also where its checkpoint does not say."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.campaign.campaign import LABELS_FILE, SETTINGS_FILE
from alearn.campaign.held_out import learned_ground
from alearn.campaign.models import ground_learned_by
from alearn.campaign.opening import open_other
from alearn.chips.learned import LearnedGround
from alearn.labels.surveys import LABELLED_CHIPS
from connectors.geometry import EQUAL_AREA
from connectors.vectors import in_crs, layer_names, read_polygons

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def ground_of_checkpoint(checkpoint: "Checkpoint", path: Path) -> LearnedGround:
    """Where an earlier version recorded none, the workspace or export that it lies in tells."""
    if "ground" in checkpoint.lineage or "labels" not in checkpoint.lineage:
        return ground_learned_by(checkpoint)
    path = path.resolve()
    if (workspace := path.parent.parent.parent / SETTINGS_FILE).exists():
        with open_other(workspace.parent) as other:
            if checkpoint.digest in {model.digest for model in other.store.models.all()}:
                return learned_ground(other.store)
    labels = path.with_name(LABELS_FILE)
    if LABELLED_CHIPS not in layer_names(labels):
        log.info(
            "%s is from an earlier alearn, and does not say where it was trained. Do not measure "
            "it on that ground.",
            path.name,
        )
        return LearnedGround()
    chips = in_crs(read_polygons(labels, LABELLED_CHIPS, ["chip_id"]), EQUAL_AREA)
    used = checkpoint.lineage["labels"]
    ids = (
        [label["chip"] for name in (split, f"retain_{split}") for label in used.get(name, ())]
        for split in ("train", "val")
    )
    return LearnedGround(*(chips[chips["chip_id"].isin(some)].union_all() for some in ids))
