"""How fast `finetune` feeds its network, how well it tells the time, and what a round costs.

python benchmarks/training.py rate DIR --chips 40,400,4000    # against the bare network
python benchmarks/training.py round DIR --chips 400,4000      # each command of a round
python benchmarks/training.py clock DIR --chips 40,400        # the estimate, and --minutes

The chips are France's, repeated and set side by side, with their published fields as polygons. 12
more are val, and 36 test. The boundary width is Trazo's. In `round`, `finetune` takes only two
steps, so its time is that of everything else.
"""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import sustainbench
import torch
from affine import Affine
from harness import alearn, measured, processor, sample_data
from rasterio.windows import Window
from sustainbench import CRS, PIXEL, SIZE
from trials import comma_separated

from alearn.evaluation.sets import LabelledSets
from alearn.gestures.drawing import to_results
from alearn.gestures.editing import to_regions
from alearn.imagery.chip import Grid
from alearn.imagery.workspace_chips import Chips
from alearn.labels.outlines import polygons_of
from alearn.labels.revisions import outlines_of
from alearn.labels.tracing import trace
from alearn.migrations.opening import open_upgraded
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.devices import choose_device
from alearn.model.network import Architecture
from alearn.states import Split
from alearn.training.batches import Batches
from alearn.training.loop import Trainer
from alearn.training.schedule import Schedule
from connectors.label_studio.tasks import TaskImage
from connectors.rasters import small_cache

CORNER = Affine(PIXEL, 0, 600_000, 0, -PIXEL, 6_700_000)
COLUMNS = 20
DISTINCT = 100
VAL, TEST = 12, 36
ENCODERS = {"B3": "efficientnet-b3", "ResNet-18": "tu-resnet18"}


def write_area(folder, count):
    """Write `count` training chips, then the val and test chips, and the fields of all."""
    shown = list(sustainbench.with_truth(sustainbench.index()[:DISTINCT]))
    outlines = [np.array(trace(truth, sustainbench.MIN_PIXELS), object) for _, truth in shown]
    splits = ["train"] * count + ["val"] * VAL + ["test"] * TEST
    rows = math.ceil(len(splits) / COLUMNS)
    fields, frames = [], []
    place = COLUMNS * SIZE, rows * SIZE, 8, CRS, CORNER, "uint16"
    with rasterio.open(folder / "imagery.tif", "w", "GTiff", *place, tiled=True) as raster:
        raster.descriptions = ["not reflectance"] * 8
        for n in range(len(splits)):
            left, top = n % COLUMNS * SIZE, n // COLUMNS * SIZE
            raster.write(
                shown[n % DISTINCT][0].bands.astype("uint16"), window=Window(left, top, SIZE, SIZE)
            )
            grid = Grid(CRS, CORNER @ Affine.translation(left, top), SIZE)
            fields += list(
                shapely.transform(
                    outlines[n % DISTINCT], lambda xy, to=grid.transform: np.column_stack(to @ xy.T)
                )
            )
            frames.append(grid.footprint)
    gpd.GeoSeries(fields, crs=CRS).to_file(folder / "fields.gpkg")
    gpd.GeoDataFrame({"split": splits}, geometry=frames, crs=CRS)[count:].to_file(
        folder / "splits.gpkg"
    )


def labelled(folder, count):
    """Return a workspace with an open round of labelled chips, and how long `import` took."""
    root = folder / str(count)
    if not (root / "import.json").exists():
        shutil.rmtree(root, ignore_errors=True)
        base = sample_data() / "models/france.ckpt"
        alearn(root, "init", "--base", base, "--chip-size", SIZE, "--boundary-width", 2)
        write_area(root, count)
        alearn(root, "add", root / "imagery.tif", "--splits", root / "splits.gpkg")
        alearn(root, "select", "--strategy", "random", "--n", count, "--no-push")
        took = alearn(root, "import", root / "fields.gpkg", "--complete")
        (root / "import.json").write_text(json.dumps([took.seconds, took.gigabytes]))
    return root, json.loads((root / "import.json").read_text())


def copy_of(root):
    shutil.rmtree(copy := root.with_name("copy"), ignore_errors=True)
    copy.mkdir()
    (copy / "imagery.tif").hardlink_to(root / "imagery.tif")
    return shutil.copytree(root, copy, ignore=lambda *_: ["imagery.tif"], dirs_exist_ok=True)


def rates(root):
    """Steps on tensors in memory alternate with real ones, so that both meet the same machine."""
    device = choose_device("auto")
    in_a_row = 1 if device.type == "cpu" else 20  # A GPU works ahead between two readings.
    with open_upgraded(root, "a benchmark") as workspace, small_cache():
        began = time.perf_counter()
        packed = LabelledSets(workspace, Chips(workspace)).of(Split.TRAIN).packed()
        print(f"  {len(packed) / (time.perf_counter() - began):.0f} chips/s are prepared, once")
        for name, encoder in ENCODERS.items():
            start = Checkpoint(Architecture(encoder), weights_of(Architecture(encoder).build()))
            batches = Batches(packed, (), start.preprocessing, workspace.settings.training)
            trainer = Trainer(start, batches, Schedule.plan(batches, True), device)
            trainer.begin_epoch()
            drawn = batches.draw(np.random.default_rng(0), device)
            kept = next(drawn)
            [trainer.step(*kept) for _ in range(3)]
            seconds = np.zeros(2)
            steps = 0
            while seconds.sum() < 20 or steps < 24:
                for kind, some in enumerate(([kept] * in_a_row, islice(drawn, in_a_row))):
                    began = time.perf_counter()
                    [trainer.step(*batch) for batch in some][-1].item()
                    seconds[kind] += time.perf_counter() - began
                steps += in_a_row
            bare, fed = steps * batches.size / seconds
            print(f"  {name}: {fed:.1f} chips/s, {fed / bare:.0%} of the bare network's")
            drawn.close()
        torch.set_num_threads(1)
        began = time.process_time()
        count = sum(
            len(images) for images, _ in islice(batches.draw(np.random.default_rng(1), device), 500)
        )
        print(f"  No network: {count / (time.process_time() - began):.0f} chips/s on one core")


def rate(folder, count):
    run = measured(sys.executable, __file__, "rates", labelled(folder, count)[0])
    print(f"{run.output}  {run.gigabytes:.2f} GB")


def write_export(root):
    """Write an export in which a tenth of each chip's offered fields were drawn again."""
    tasks = []
    with open_upgraded(root, "a benchmark") as workspace:
        chips, round = Chips(workspace), workspace.store.rounds.open()
        for pick, label in workspace.store.rounds.picks(round.number):
            fields = chips.grid(pick.chip_id).all_to_pixels(outlines_of(label).fields)
            offered = to_regions(polygons_of(shapely.simplify(fields, 1)), SIZE)
            pick.offered = list(map(asdict, offered))
            drawn = [replace(region, id=f"drawn{region.id}") for region in offered[::10]]
            del offered[::10]
            result = to_results(offered + drawn, SIZE, TaskImage())
            about = {"id": pick.chip_id, "updated_at": datetime.now(UTC).isoformat()}
            made = about | {"completed_by": 1, "lead_time": 600, "result": result}
            about |= {"data": {"chip_id": pick.chip_id}, "meta": {"round_key": round.key}}
            tasks.append(about | {"annotations": [made]})
        workspace.save()
    (root / "export.json").write_text(json.dumps(tasks))
    return root / "export.json"


def round_(folder, count):
    root, (seconds, gigabytes) = labelled(folder, count)
    print(f"  import: {seconds:.1f} s, {gigabytes:.2f} GB")
    root = copy_of(root)
    pull = ["pull", "--file", write_export(root)]
    for command in (pull, ["finetune", "--minutes", 0.01], ["evaluate"], ["report"], ["status"]):
        run = alearn(root, *command)
        print(f"  {command[0]}: {run.seconds:.1f} s, {run.gigabytes:.2f} GB")


def clock(folder, count):
    root, _ = labelled(folder, count)
    run = alearn(copy_of(root), "finetune", "--minutes", 3)
    print(f"  --minutes 3 took {run.seconds:.0f} s")
    epochs = max(200 // max(count // 4, 20), 1)
    command = [
        sys.executable,
        "-m",
        "alearn",
        "-C",
        copy_of(root),
        "finetune",
        "--epochs",
        str(epochs),
    ]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        for line in process.stderr:
            if found := re.search(r"takes about (.*)\.", line):
                said, estimate = time.perf_counter(), found[1]
    print(f"  --epochs {epochs} said {estimate}, and took {(time.perf_counter() - said) / 60:.1f}")


if __name__ == "__main__":
    parts = {"rate": rate, "round": round_, "clock": clock}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*parts, "rates"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--chips", type=comma_separated, default="40,400")
    given = parser.parse_args()
    if given.part == "rates":
        rates(given.folder)
    else:
        print(processor())
        for chips in given.chips:
            print(f"{chips} chips", flush=True)
            parts[given.part](given.folder, int(chips))
