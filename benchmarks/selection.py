"""Compares strategies on Bahia's test chips with `alearn simulate`. It resumes if it is stopped.

python benchmarks/selection.py DIR
"""

import json
import sys
from pathlib import Path

from harness import alearn, bahia_truth, bahia_workspace, sample_data

from alearn.results import Run
from alearn.simulation.comparison import Comparison

ARMS = ["random", "random-agriculture", "trazo", "confidence", "lines+diverse"]
SIZE = ["--rounds", 3, "--n", 12, "--epochs", 10, "--seeds", "1,2,3,4", "--holdout", 120]


def main(workspace):
    data = sample_data()
    if not (workspace / "alearn.toml").exists():
        bahia_workspace(workspace, data, "--upsample", 1)  # a quarter of the arithmetic
    options = [*(f"--strategy={arm}" for arm in ARMS), *SIZE, "--json"]
    output = alearn(workspace, "simulate", *bahia_truth(data), *options).output
    comparison = Comparison([Run(**run) for run in json.loads(output)["runs"]])
    print("Object F1: final, and its difference from random-agriculture (95%)")
    for result in comparison.results("object_f1"):
        interval = "{:+.3f} to {:+.3f}".format(*result.interval)
        print(f"  {result.arm:19} {result.final:.3f}  {result.difference:+.3f} ({interval})")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
