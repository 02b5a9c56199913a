"""Packs a small synthetic workspace in today's format. Run it once for each new format:

    python -m tests.workspaces.make

The archives that exist are never made again.
"""

import json
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import torch

from alearn import Workspace
from alearn.demo.run import SMALL
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.store.database import REVISION
from tests.helpers import ground, noise, query, write_layer, write_raster


def all_field():
    """A model that calls everything interior. Its zeros stay zeros, and take no room."""
    weights = {name: torch.zeros_like(each) for name, each in weights_of(SMALL.build()).items()}
    weights["segmentation_head.0.bias"][1] = 5
    return Checkpoint(SMALL, weights)


def export_of(workspace, chip):
    """One annotation of the top left quarter of a chip."""
    region = {"type": "polygonlabels", "value": {"points": [[0, 0], [50, 0], [50, 50], [0, 50]]}}
    saved = {"id": 1, "completed_by": 1, "updated_at": "2026-01-01T00:00:00Z", "lead_time": 90}
    meta = {"round_key": query(workspace, "select key from round where number = 2")[0][0]}
    annotations = [saved | {"result": [region]}]
    return [{"id": 1, "data": {"chip_id": chip.id}, "meta": meta, "annotations": annotations}]


def fill():
    """Six chips in a row: val, test and four more, each with a field of 20 x 20 px."""
    all_field().save(Path("base.ckpt"))
    workspace = Workspace.init("farm", base="base.ckpt", chip_size=32)
    held_out = [ground(0, 0, 32, 32), ground(32, 0, 64, 32)]
    splits = write_layer(Path("splits.gpkg"), held_out, split=["val", "test"])
    imagery = write_raster(workspace.root / "scene.tif", noise(width=192) // 900 * 900 + 100)
    workspace.add(imagery, splits=splits)
    workspace.select("confidence", 1, push=False)
    fields = [ground(left + 6, 6, left + 26, 26) for left in range(0, 192, 32)]
    workspace.import_(write_layer(workspace.root / "fields.gpkg", fields))
    workspace.finetune(epochs=1)
    first, _waiting = workspace.select("confidence", 2, push=False).chips
    Path("export.json").write_text(json.dumps(export_of(workspace, first)))
    workspace.pull("export.json")


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"{REVISION}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fill()
        Path("farm/report.html").unlink()
        with tarfile.open(archive, "x:xz") as packed:
            packed.add("farm")
