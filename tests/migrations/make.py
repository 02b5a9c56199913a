"""Packs a small synthetic workspace in today's format. Run it once for each new format:

    python -m tests.migrations.make

The archives that exist are never made again. `0001.tar.xz` holds a smaller workspace than this.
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


def annotation(id, person, minute, side=None, status=None):
    """A square of `side` percent from the top left corner of a chip, or else a status."""
    result = {"from_name": "status", "value": {"choices": [status]}}
    if side:
        points = [[0, 0], [side, 0], [side, side], [0, side]]
        result = {"type": "polygonlabels", "value": {"points": points}}
    saved = {"id": id, "completed_by": person, "updated_at": f"2026-01-01T00:{minute:02}:00Z"}
    return saved | {"lead_time": 90, "result": [result]}


def pull(workspace, number, annotations):
    meta = {"round_key": query(workspace, "select key from round where number = ?", number)[0][0]}
    tasks = [
        {"id": chip, "data": {"chip_id": chip}, "meta": meta, "annotations": made}
        for chip, made in annotations.items()
    ]
    Path("export.json").write_text(json.dumps(tasks))
    workspace.pull("export.json")


def fields(path, side):
    return write_layer(path, [ground(x + 6, 6, x + 6 + side, 6 + side) for x in range(0, 320, 32)])


def fill():
    """Ten chips in a row: val, test and eight more. Two rounds are trained, and a third is open."""
    all_field().save(Path("base.ckpt"))
    workspace = Workspace.init("farm", base="base.ckpt", chip_size=32)
    held_out = [ground(0, 0, 32, 32), ground(32, 0, 64, 32)]
    splits = write_layer(Path("splits.gpkg"), held_out, split=["val", "test"])
    imagery = write_raster(workspace.root / "scene.tif", noise(width=320) // 900 * 900 + 100)
    workspace.add(imagery, splits=splits)
    workspace.select("confidence", 1, push=False)
    workspace.import_(fields(workspace.root / "draft.gpkg", 10))
    workspace.import_(fields(workspace.root / "fields.gpkg", 20), complete=True)
    workspace.finetune(epochs=1)
    edited, disputed, _ = (c.id for c in workspace.select("confidence", 3, push=False).chips)
    pull(workspace, 2, {edited: [annotation(1, 1, 1, 25)], disputed: [annotation(2, 1, 2, 75)]})
    objection = annotation(3, 2, 4, status="unusable")
    later = {edited: [annotation(1, 1, 3, 50)], disputed: [annotation(2, 1, 2, 75), objection]}
    pull(workspace, 2, later)
    workspace.import_(workspace.root / "fields.gpkg")
    workspace.finetune(epochs=1)
    first, _waiting = workspace.select("confidence", 2, push=False).chips
    pull(workspace, 3, {first.id: [annotation(4, 1, 5, 50)]})


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"{REVISION}-rounds.tar.xz")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fill()
        Path("farm/report.html").unlink()
        with tarfile.open(archive, "x:xz") as packed:
            packed.add("farm")
