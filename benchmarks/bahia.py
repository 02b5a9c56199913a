"""The loop on real imagery and surveyed fields, from an ImageNet start with default settings.

python benchmarks/bahia.py two-rounds DIR    30 random chips, then 40 by the four strategies
python benchmarks/bahia.py whole-pool DIR    all 100 chips at once, unmerged
"""

import argparse
from pathlib import Path

from harness import against, alearn, bahia_truth, bahia_workspace, figures, rows, sample_data

PLANS = {
    "two-rounds": ([("random", 30), ("trazo", 40)], "magmax", (0.72, 0.20, 300)),
    "whole-pool": ([("random", 100)], "none", (0.80, 0.50, 480)),
}


def main(plan, workspace):
    data = sample_data()
    rounds, merge, (iou, f1, seconds) = PLANS[plan]
    bahia_workspace(workspace, data)
    for strategy, n in rounds:
        alearn(workspace, "select", "--strategy", strategy, "--n", n, "--no-push")
        alearn(workspace, "import", *bahia_truth(data))
        run = alearn(workspace, "finetune", "--merge", merge)
        print(f"{n} chips by {strategy}")
        against("seconds", run.seconds, seconds, most=True)
        against("GB", run.gigabytes, 4, most=True)
    for set in ("val", "test"):
        for row in (measured := rows(workspace, set))[1:]:
            print(f"{set:4} round {row['round']} {row['model']:9}  {figures(row)}")
    against("test pixel IoU", measured[-1]["pixel_iou"], iou)
    against("test object F1", measured[-1]["object_f1"], f1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", choices=PLANS)
    parser.add_argument("workspace", type=Path)
    main(**vars(parser.parse_args()))
