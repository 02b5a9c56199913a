"""A learning curve on France, judged against the published masks. It resumes if it is stopped.

python benchmarks/france.py DIR --arms whole-chips,crops --chips 2,8,32,128,all --seeds 1,2,3

A seed fixes the training chips and the start, so arms are paired. Each run is added to
results/france.csv as it ends. 12 val chips steer it, and the figures are on the other val chips
unless `--set test`. `--release FOLDER` runs another version's code as the arm `release`.
"""

import argparse
import json
import os
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import sustainbench
from harness import alearn, rows
from trials import RECIPES, Record, comma_separated, set_settings

VAL_CHIPS = 12
METRICS = ["boundary_dice", "object_f1", "pixel_iou"]
ARMS = {name: {"settings": settings} for name, settings in RECIPES.items()} | {
    "release": {},
    "default": {},
    "resnet34": {"encoder": "resnet34"},
}
"""Any of them may end in `@MINUTES` or `:EPOCHS`, or in `+views`, to be judged with averaging."""


def make_workspace(root, chips, encoder="resnet18", upsample=1, settings=None):
    if (root / "ready").exists():
        return
    shutil.rmtree(root, ignore_errors=True)
    folder = sustainbench.write_folder(chips, root / "france")
    options = ["--base", f"imagenet:{encoder}", "--upsample", upsample]
    alearn(root, "init", *options, *sustainbench.INIT_OPTIONS)
    alearn(root, "add", folder)
    set_settings(root, settings or {})
    (root / "ready").touch()


def train(root, table, arm, count, seed):
    """Return the seconds and gigabytes. The first chips of a seed are the same for every count."""
    usage = root / "usage.json"
    if not usage.exists():
        name, _, minutes = arm.partition("@")
        name, _, epochs = name.partition(":")
        shuffled = table.sample(frac=1, random_state=seed)
        pool = shuffled[shuffled["split"] == "train"]
        val = table[table["split"] == "val"][:VAL_CHIPS]
        chips = pd.concat([pool if count == "all" else pool[: int(count)], val])
        recipe = ARMS[name] | {"settings": ARMS[name].get("settings", {}) | {"seed": seed}}
        make_workspace(root, chips, **recipe)
        budget = ["--minutes", minutes] if minutes else ["--epochs", epochs] if epochs else []
        is_resumed = (root / "rounds/001").exists()
        run = alearn(root, "finetune", "--merge", "none", *budget)
        seconds = None if is_resumed else round(run.seconds)
        usage.write_text(json.dumps({"seconds": seconds, "gb": run.gigabytes}))
    return json.loads(usage.read_text())


def judge(root, table, set, model, averaged):
    chips = table[table["split"] == set][VAL_CHIPS if set == "val" else 0 :]
    make_workspace(root, chips.assign(split="test"))
    (row,) = rows(root, "--model", model, *["--average-views"] * averaged)
    return {metric: row[metric] for metric in METRICS}


def main(folder, arms, chips, seeds, set, release, untimed):
    table = sustainbench.index()
    record = Record("france")
    folder.mkdir(parents=True, exist_ok=True)
    runs = ((int(seed), count, arm) for seed in seeds for count in chips for arm in arms)
    for seed, count, arm in runs:
        key = {"arm": arm, "chips": count, "seed": seed, "set": set}
        if record.has(**key):
            continue
        trained = arm.removesuffix("+views")
        root = folder / f"{trained}-{count}-{seed}"
        with chdir(release if trained == "release" else os.curdir):  # `python -m` looks there first
            usage = train(root, table, trained, count, seed)
        model = root / "rounds/001/finetuned.ckpt"
        figures = judge(folder / f"judge-{set}", table, set, model, averaged=arm != trained)
        record.add(**key, **figures, **usage | ({"seconds": None} if untimed else {}))
    record.summarise(arms, [*METRICS, "seconds"], by=["set", "chips", "processor"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--arms", type=comma_separated, default="default")
    parser.add_argument("--chips", type=comma_separated, default="2,8,32,128,all")
    parser.add_argument("--seeds", type=comma_separated, default="1,2,3")
    parser.add_argument("--set", choices=["val", "test"], default="val")
    parser.add_argument("--release", type=Path)
    parser.add_argument("--untimed", action="store_true", help="The machine has other work.")
    arguments = parser.parse_args()
    if "release" in arguments.arms and not arguments.release:
        parser.error("the arm `release` needs --release")
    main(**vars(arguments))
