"""Runs alearn as a user does, and measures each command."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    gigabytes: float


def sample_data():
    if "ALEARN_SAMPLE_DATA" not in os.environ:
        sys.exit("Set ALEARN_SAMPLE_DATA to the folder of sample data.")
    return Path(os.environ["ALEARN_SAMPLE_DATA"]).resolve()


def alearn(workspace, *arguments):
    """The output, wall time and peak memory of one command."""
    command = [sys.executable, "-m", "alearn", "-C", workspace, *arguments]
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"alearn {arguments[0]} failed.")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return Run(output, time.perf_counter() - started, gigabytes)


def rows(workspace, set):
    """The evaluation rows of a set: the base first, the newest model last."""
    evaluation = json.loads(alearn(workspace, "evaluate", "--json").output)
    return [row for row in evaluation["rows"] if row["set"] == set]


def figures(row):
    return "  ".join(
        "{} {:.3f} ({:.2f}-{:.2f})".format(name, row[name], *row["intervals"][name])
        for name in ("pixel_iou", "object_f1")
    )


def against(name, value, target, most=False):
    met = value <= target if most else value >= target
    print(f"  {name}: {value:.3f}, target {target}: {'met' if met else 'MISSED'}")


def bahia_imagery(data):
    folder = data / "bahia"
    windows = ["--window-a", folder / "window_a.tif", "--window-b", folder / "window_b.tif"]
    return [*windows, "--splits", folder / "splits.gpkg"]


def bahia_workspace(folder, data):
    landcover = ["--landcover", data / "bahia/soybean_2020.tif", "--agriculture", 1]
    sizes = ["--chip-size", 64, "--min-field-area", 16000]
    alearn(folder, "init", "--base", "imagenet:resnet18", *landcover, *sizes)
    alearn(folder, "add", *bahia_imagery(data))


def bahia_truth(data):
    return [data / "bahia/fields.gpkg", "--unknown", data / "bahia/unknown.gpkg"]
