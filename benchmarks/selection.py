"""Compares strategies on Bahia with `alearn simulate`. It resumes if it is stopped.

python benchmarks/selection.py candidates DIR    the candidates for `auto`, on val alone
python benchmarks/selection.py finalists DIR     the best of them on more seeds, on val alone
python benchmarks/selection.py final DIR         other seeds, on test; draws docs/strategies.png
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from harness import against, alearn, bahia_truth, bahia_workspace, sample_data

from alearn.report.comparison import Comparison
from alearn.results import Run

FINALISTS = ["random-agriculture", "lines", "lines+diverse"]
OTHERS = ["boundary", "disagreement", "instability"]
OTHERS += [f"{name}+diverse" for name in ("boundary", "random", "random-agriculture")]
PLANS = {
    "candidates": ([*FINALISTS, *OTHERS], "101,102"),
    "finalists": ([*FINALISTS, "random"], "103,104,105,106,107,108"),
    "final": (["random", "random-agriculture", "trazo", "confidence", "auto"], "1,2,3,4"),
}
SIZE = ["--rounds", 3, "--n", 12, "--epochs", 10]
FIGURE = Path(__file__).parent.parent / "docs/strategies.png"


def main(plan, workspace, seeds):
    data = sample_data()
    (arms, usual_seeds) = PLANS[plan]
    if not (workspace / "alearn.toml").exists():
        bahia_workspace(workspace, data, "--upsample", 1)  # a quarter of the arithmetic
    options = [*(f"--strategy={arm}" for arm in arms), *SIZE, "--seeds", seeds or usual_seeds]
    output = alearn(workspace, "simulate", *bahia_truth(data), *options, "--json").output
    runs = [Run(**run) for run in json.loads(output)["runs"]]
    if plan != "final":
        runs = [replace(r, pixel_iou=r.val_pixel_iou, object_f1=r.val_object_f1) for r in runs]
    comparison = Comparison(runs)
    for metric in ("object_f1", "pixel_iou"):
        print(
            f"{metric}: final (range) | difference (95%) | verdict | chips, fields needed | traced"
        )
        for each in comparison.results(metric):
            interval = "{:+.3f} to {:+.3f}".format(*each.interval) if each.interval else "-"
            needed = ", ".join(
                "-" if cost is None else f"{cost:.0f}" for cost in each.needed.values()
            )
            print(
                f"  {each.arm:19} {each.final:.3f} ({each.spread[0]:.2f}-{each.spread[1]:.2f}) | "
                f"{each.difference:+.3f} ({interval}) | {each.verdict} | {needed} | "
                f"{comparison.curve(each.arm, metric)['fields'].iloc[-1]:.0f}"
            )
    if plan == "final":
        FIGURE.write_bytes(comparison.chart("object_f1", "Object F1 on test", "chips"))
        needed = comparison.results("object_f1")[arms.index("auto")].needed["chips"]
        paid = comparison.curve(comparison.control, "object_f1")["chips"].iloc[-1]
        against("chips that auto needs, as a share", (needed or float("inf")) / paid, 0.7, True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", choices=PLANS)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--seeds", help="Some of the plan's, to share it among processes.")
    main(**vars(parser.parse_args()))
