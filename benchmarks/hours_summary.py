"""The tables of results/hours.csv, and docs/hours.png.

python benchmarks/hours_summary.py

Arms spend unequal hours, since a selection only estimates them. So F1 is also given as it would be
at the control's hours, at the rate of France's learning curve, for each fixed time of a task.
"""

from pathlib import Path

import numpy as np
from harness import against
from matplotlib.figure import Figure
from trials import Record

from alearn.evaluation.forecast import STEP, LearningCurve
from alearn.labels.effort import Rates
from alearn.report.charts import BLUE, GREY, ORANGE

TASK_SECONDS = (10, 30, 60)
CONTROL = "random-agriculture"
RELEASED = "random, 50 chips"
"""The first round of a73fc42's defaults."""
PLAN = ["set", "base", "epochs", "rounds"]
FIGURE = Path(__file__).parent.parent / "docs/hours.png"
PANELS = {
    ("val", "imagenet:resnet18", 10, 1): "Val, from ImageNet weights",
    ("val", "weak", 6, 1): "Val, from a weak base",
    ("test", "imagenet:resnet18", 12, 1): "Test, from ImageNet weights",
}


def with_hours(runs):
    runs = runs[runs["round"] > 0].copy()
    for task in TASK_SECONDS:
        each = runs["clicks"] / runs["chips"].astype(int)
        runs[f"hours_{task}"] = Rates(task).minutes(each) * runs["chips"].astype(int) / 60
    return runs


def compare(record, runs):
    for _, alike in runs.groupby(PLAN):
        control = alike[alike["arm"].str.startswith((f"{CONTROL},", RELEASED))]
        if control.empty:
            continue
        level = {}
        for task in TASK_SECONDS:
            doublings = np.log2(alike[f"hours_{task}"] / control[f"hours_{task}"].mean())
            level[f"level_{task}"] = alike["object_f1"] - STEP * doublings
        arms = [control["arm"].iloc[0], *alike["arm"]]
        metrics = ["hours_30", "pixel_iou", "object_f1", *level]
        record.summarise(arms, metrics, PLAN, alike.assign(**level))


def judge_target(runs):
    by_arm = runs[runs["set"] == "test"].groupby("arm").mean(numeric_only=True)
    control = by_arm.loc[f"{CONTROL}, 32 chips"]
    default = by_arm.loc["auto, 2.5 h"]
    against("object F1 on test", default["object_f1"], round(control["object_f1"], 3))
    for task in TASK_SECONDS:
        share = default[f"hours_{task}"] / control[f"hours_{task}"]
        against(f"share of the hours, at {task} s a task", share, 0.5, most=True)


def judge_forecasts(runs):
    held = []
    widths = []
    for _, run in runs.groupby([*PLAN, "arm", "seed", "processor"]):
        spent = list(run["hours_30"])
        f1 = list(run["object_f1"])
        for known in range(2, len(run)):
            gain = LearningCurve(spent[:known], f1[:known]).gain(spent[known] - spent[known - 1])
            held.append(gain.low <= f1[known] - f1[known - 1] <= gain.high)
            widths.append(gain.high - gain.low)
    if held:
        against(f"share of {len(held)} forecasts that held", np.mean(held), 0.8)
        against("their median width", np.median(widths), 0.06, most=True)


def draw(runs):
    """A row for each arm, with a dot for each seed and a bar at their mean."""
    plans = dict(list(runs.groupby(PLAN)))
    rows = [plans[plan]["arm"].nunique() + 0.5 for plan in PANELS]
    figure = Figure(figsize=(7, 6.5), layout="constrained")
    panels = figure.subplots(len(PANELS), sharex=True, height_ratios=rows)
    for axes, (plan, title) in zip(panels, PANELS.items(), strict=True):
        arms = sorted(plans[plan].groupby("arm"), key=lambda arm: arm[1]["object_f1"].mean())
        for arm, seeds in arms:
            name = arm.partition(",")[0]
            is_patched = "patch" in name or name == "auto"
            colour = GREY if name == CONTROL else BLUE if is_patched else ORANGE
            label = f"{name}, {seeds['hours_30'].mean():.1f} h"
            axes.scatter(seeds["object_f1"], [label] * len(seeds), s=18, color=colour, alpha=0.7)
            axes.scatter(seeds["object_f1"].mean(), label, s=160, color="black", marker="|")
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_ylim(-0.75, len(arms) - 0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Object F1: each seed, and their mean")
    figure.savefig(FIGURE, dpi=130, metadata={"Software": None})


if __name__ == "__main__":
    record = Record("hours")
    runs = with_hours(record.runs())
    compare(record, runs[runs["rounds"] == 1])
    judge_target(runs)
    judge_forecasts(runs)
    draw(runs)
