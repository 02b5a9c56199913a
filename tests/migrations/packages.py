"""Packs a workspace with packages that are out with annotators. Run it with each release:

python -m tests.migrations.packages
"""

import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

from alearn import Workspace
from alearn.store.database import REVISION
from tests.helpers import ground, noise, write_layer, write_raster
from tests.migrations.make import all_field, fields


def fill():
    """Eight chips in a row. Chips 1 and 2 are trained on and exported; 3 to 8 are in packages."""
    all_field().save(Path("base.ckpt"))
    workspace = Workspace.init("farm", base="base.ckpt", chip_size=32)
    splits = write_layer(Path("splits.gpkg"), [ground(0, 0, 1, 1)], split=["val"])
    imagery = write_raster(workspace.root / "scene.tif", noise(width=256) // 900 * 900 + 100)
    workspace.add(imagery, splits=splits)
    first = write_layer(Path("first.gpkg"), [ground(0, 0, 64, 32)])
    workspace.select("random", 2, within=first, push=False)
    workspace.import_(fields(workspace.root / "fields.gpkg", 20))
    workspace.finetune("none", epochs=1)
    workspace.export("handover")
    workspace.select("random", 6, push=False)
    workspace.qgis("everyone")
    workspace.qgis("dealt", annotators=["Ana", "Bo"])


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"{REVISION}-packages.tar.xz")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fill()
        Path("farm/report.html").unlink()
        with tarfile.open(archive, "x:xz") as packed:
            for name in ("farm", "handover", "everyone", "dealt"):
                packed.add(name)
