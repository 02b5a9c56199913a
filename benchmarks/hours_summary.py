"""The tables of results/hours.csv.

python benchmarks/hours_summary.py

Arms spend unequal hours, since a selection only estimates them. So F1 is also given as it would be
at the control's hours, at the rate of France's learning curve, for each fixed time of a task.
"""

import numpy as np
from harness import against
from trials import Record

from alearn.evaluation.forecast import STEP, LearningCurve
from alearn.selection.effort import Rates

TASK_SECONDS = (10, 30, 60)
CONTROL = "random-agriculture"
RELEASED = "random, 50 chips"
"""The first round of a73fc42's defaults."""
PLAN = ["set", "base", "epochs", "rounds"]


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
            level[f"level_{task}"] = 1 - (1 - alike["object_f1"]) * np.exp(STEP * doublings)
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


if __name__ == "__main__":
    record = Record("hours")
    runs = with_hours(record.runs())
    compare(record, runs[runs["rounds"] == 1])
    judge_target(runs)
    judge_forecasts(runs)
