"""Runs alearn as a user does, and measures each command."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[2:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {peak}")
sys.exit(status)
"""


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    gigabytes: float


def sample_data():
    if "ALEARN_SAMPLE_DATA" not in os.environ:
        sys.exit("Set ALEARN_SAMPLE_DATA to the folder of sample data.")
    return Path(os.environ["ALEARN_SAMPLE_DATA"]).resolve()


def processor():
    """Timings compare only on one processor, and so do runs in its own precision."""
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    found = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", info.read_text(), re.M))
    name = f"{found['model name']} {found['cpu family']}/{found['model']}, {os.cpu_count()} cores"
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
        name += f", {subprocess.check_output(query, text=True).strip()}"
    return name


def alearn(workspace, *arguments):
    return measured(sys.executable, "-m", "alearn", "-C", workspace, *arguments)


def measured(*command):
    """The output, wall time and peak memory of one command."""
    # A child's peak starts from its parent's, so a small process stands between.
    with tempfile.NamedTemporaryFile("r") as usage:
        between = [sys.executable, "-S", "-c", MEASURE, usage.name, *map(str, command)]
        done = subprocess.run(between, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"This failed: {' '.join(map(str, command))}")
        seconds, peak = map(float, usage.read().split())
    return Run(done.stdout, seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def ftw_inference(scene, model, out):
    """The peer on a scene, at the model's own scale; None unless ALEARN_FTW_PYTHON is set."""
    if not (python := os.environ.get("ALEARN_FTW_PYTHON")):
        return None
    options = ["-m", model, "--resize_factor", 1, "--out", out, "--overwrite"]
    return measured(Path(python).with_name("ftw"), "inference", "run", scene, *options)


def rows(workspace, *options):
    """The rows of `evaluate`, with the newest model last. Fields are counted chip by chip."""
    run = alearn(workspace, "evaluate", "--protocol", "chips", "--json", *options)
    return json.loads(run.output)["rows"]


def figures(row):
    parts = []
    for name in ("pixel_iou", "object_f1"):
        interval = row["intervals"][name]
        spread = " ({:.2f}-{:.2f})".format(*interval) if interval else ""
        parts.append(f"{name} {row[name]:.3f}{spread}")
    return "  ".join(parts)


def against(name, value, target, most=False):
    met = value <= target if most else value >= target
    print(f"  {name}: {value:.3f}, target {target}: {'met' if met else 'MISSED'}")


def bahia_imagery(data):
    folder = data / "bahia"
    windows = ["--window-a", folder / "window_a.tif", "--window-b", folder / "window_b.tif"]
    return [*windows, "--splits", folder / "splits.gpkg"]


def bahia_workspace(folder, data, *options):
    landcover = ["--landcover", data / "bahia/soybean_2020.tif", "--agriculture", 1]
    sizes = ["--chip-size", 64, "--min-field-area", 16000]
    alearn(folder, "init", "--base", "imagenet:resnet18", *landcover, *sizes, *options)
    alearn(folder, "add", *bahia_imagery(data))


def bahia_truth(data):
    return [data / "bahia/fields.gpkg", "--unknown", data / "bahia/unknown.gpkg"]
