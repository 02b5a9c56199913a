"""A million chips, and a varied batch from 138,000. Imagery is stretched and scores are synthetic.

python benchmarks/million.py DIR
"""

import shutil
import sys
from pathlib import Path

import geopandas as gpd
import material
import numpy as np
from harness import against, alearn, sample_data

from alearn.imagery.workspace_chips import Chips
from alearn.model.engine import FEATURES
from alearn.selection import stored_scores
from alearn.selection.pool import CHIPS_PER_CHUNK, PoolScorer
from alearn.selection.scoring import Scores
from alearn.states import Split
from alearn.store.opening import open_workspace
from strategies import MEASURES


def scored_workspace(folder, across):
    side = across * 256
    source = sample_data() / "austria/stack.tif"
    bands = "".join(
        f'<VRTRasterBand dataType="UInt16" band="{n}"><SimpleSource><SourceBand>{n}</SourceBand>'
        f'<SourceFilename>{source}</SourceFilename><SrcRect xOff="0" yOff="0" xSize="370" '
        f'ySize="370"/><DstRect xOff="0" yOff="0" xSize="{side}" ySize="{side}"/></SimpleSource>'
        "</VRTRasterBand>"
        for n in range(1, 9)
    )
    (folder / "large.vrt").write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><SRS>EPSG:6933</SRS>'
        f"<GeoTransform>-6000000,10,0,-500000,0,-10</GeoTransform>{bands}</VRTDataset>"
    )
    shutil.rmtree(root := folder / "large", ignore_errors=True)
    alearn(folder, "init", root, "--base", material.b3(folder))
    added = alearn(root, "add", folder / "large.vrt")
    rng = np.random.default_rng(0)
    with open_workspace(root) as opened:
        store = opened.store
        ids = Chips(opened).available(Split.TRAIN)
        scoring = PoolScorer(opened, Chips(opened), store.models.in_use()).scoring
        for block in np.array_split(ids, len(ids) // CHIPS_PER_CHUNK):
            measures, features = (rng.random((len(block), n)) for n in (len(MEASURES), FEATURES))
            stored_scores.save(store, scoring, Scores(block.tolist(), measures, features))
        store.commit()
    return root, added, len(ids)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    root, added, _ = scored_workspace(folder, 1000)
    print(f"A million chips: add takes {added.gigabytes:.2f} GB")
    against("add, seconds", added.seconds, 60, most=True)
    run = alearn(root, "select", "--strategy", "confidence", "--hours", 100, "--dry-run")
    against(f"select --hours ({run.gigabytes:.2f} GB), seconds", run.seconds, 30, most=True)
    run = alearn(root, "select", "--strategy", "confidence", "--n", 400, "--no-push")
    against(f"select ({run.gigabytes:.2f} GB), seconds", run.seconds, 10, most=True)
    for command in ("status", "--help"):
        against(f"{command}, seconds", alearn(root, command).seconds, 1, most=True)
    fields = gpd.read_file(root / "rounds/001/selection.gpkg").buffer(-500)
    fields.to_file(root / "fields.gpkg")
    alearn(root, "import", root / "fields.gpkg", "--complete")
    alearn(root, "report")
    against("report, MB", (root / "report.html").stat().st_size / 1e6, 10, most=True)
    root, added, pool = scored_workspace(folder, 417)
    run = alearn(root, "select", "--strategy", "confidence", "--diverse", "--n", 400, "--no-push")
    print(f"A varied batch of 400 from {pool:,}, which took {added.seconds:.1f} s to add")
    against("seconds", run.seconds, 30, most=True)
    against("GB", run.gigabytes, 2, most=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
