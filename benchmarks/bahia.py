"""The loop on real imagery and surveyed fields, from an ImageNet start with default settings.

python benchmarks/bahia.py two-rounds DIR    30 random chips, then 40 by the four strategies
python benchmarks/bahia.py whole-pool DIR    all 100 chips at once, unmerged

The figures of the model in use go to results/bahia.csv: on val, unless `--set test`.
"""

import argparse
import json
from pathlib import Path

from harness import against, alearn, bahia_truth, bahia_workspace, figures, rows, sample_data
from trials import RECIPES, Record, set_settings

PLANS = {
    "two-rounds": ([("random", 30), ("trazo", 40)], "magmax", (0.72, 0.20, 300)),
    "whole-pool": ([("random", 100)], "none", (0.80, 0.55, 480)),
}


def main(plan, workspace, recipe, seed, set):
    data = sample_data()
    rounds, merge, (iou, f1, seconds) = PLANS[plan]
    bahia_workspace(workspace, data)
    set_settings(workspace, RECIPES[recipe] | {"seed": seed})
    for strategy, n in rounds:
        alearn(workspace, "select", "--strategy", strategy, "--n", n, "--no-push")
        alearn(workspace, "import", *bahia_truth(data))
        run = alearn(workspace, "finetune", "--merge", merge)
        print(f"{n} chips by {strategy}")
        against("seconds", run.seconds, seconds, most=True)
        against("GB", run.gigabytes, 4, most=True)
    for row in (measured := [row for row in rows(workspace) if row["set"] == set]):
        print(f"{set:4} round {row['round']} {row['model']:9}  {figures(row)}")
    in_use = json.loads(alearn(workspace, "models", "--json").output)["in_use"]
    print(f"{in_use} is in use")
    (result,) = (row for row in measured if f"{row['round']}:{row['model']}" == in_use)
    last = {metric: result[metric] for metric in ("pixel_iou", "object_f1")}
    Record("bahia").add(plan=plan, arm=recipe, seed=seed, set=set, **last)
    if set == "test":
        against("pixel IoU", last["pixel_iou"], iou)
        against("object F1", last["object_f1"], f1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", choices=PLANS)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--recipe", choices=RECIPES, default="whole-chips")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", choices=["val", "test"], default="val")
    main(**vars(parser.parse_args()))
