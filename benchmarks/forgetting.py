"""Learns regions one after another, and measures what each way of keeping the old ones keeps.

python benchmarks/forgetting.py BASE DIR --regions france,bahia,denmark

BASE has learned the first region: rounds/001/finetuned.ckpt of `france.py` or `bahia.py
whole-pool`. Each later one has a workspace of its own, which starts from the last model and holds
the earlier regions only as the arm says. Figures go to results/forgetting.csv, and a run resumes.
"""

import argparse
import hashlib
import shutil
from pathlib import Path

import pandas as pd
import sustainbench
from harness import alearn, bahia_imagery, bahia_truth, rows, sample_data
from trials import RECIPES, Record, comma_separated, set_settings

METRICS = ["pixel_iou", "object_f1"]
ARMS = "base,plain,magmax-0.5,magmax-0.75,bare-replay,labelled-replay"
INIT_OPTIONS = {
    "france": [*sustainbench.INIT_OPTIONS, "--upsample", 1],
    "bahia": ["--chip-size", 64, "--boundary-width", 1, "--upsample", 2, "--min-field-area", 16000],
    "denmark": ["--chip-size", 64, "--boundary-width", 1, "--upsample", 2],
}
FRENCH_CHIPS = {"train": 32, "val": 4, "test": 48}
"""Retained, and measured on. The val chips of a workspace that only measures are the next 48."""


def add_options(region, root, labelled=True, measuring=False):
    data = sample_data()
    if region == "bahia":
        return bahia_imagery(data) + ["--fields", *bahia_truth(data)] * labelled
    if region == "denmark":
        window = data / "denmark/window.tif"
        imagery = ["--window-a", window, "--window-b", window]
        imagery += ["--splits", data / "denmark/splits.gpkg"]
        return imagery + ["--fields", data / "denmark/fields.shp", "--complete"] * labelled
    splits = dict(list(sustainbench.index().groupby("split")))
    chips = [splits[split][:count] for split, count in FRENCH_CHIPS.items()]
    if measuring:
        chips = [splits["val"][-FRENCH_CHIPS["test"] :], chips[-1]]
    return [sustainbench.write_folder(pd.concat(chips), root / "france", labelled)]


def learn(base, folder, regions, arm, settings):
    """The model after each region but the first. Those with replay are merged as by default."""
    models = [base]
    for position, region in enumerate(regions[1:], start=1):
        root = folder / arm / "-".join(regions[: position + 1])
        if not (root / "ready").exists():
            shutil.rmtree(root, ignore_errors=True)
            alearn(folder, "init", root, "--base", models[-1], *INIT_OPTIONS[region])
            set_settings(root, settings)
            alearn(root, "add", *add_options(region, root))
            for old in regions[:position] * (arm != "plain"):
                alearn(root, "add", "--retain", *add_options(old, root, arm == "labelled-replay"))
            (root / "ready").touch()
        models.append(root / f"rounds/001/{'finetuned' if arm == 'plain' else 'merged'}.ckpt")
        if not (root / "report.html").exists():
            alearn(root, "finetune", "--merge", "none" if arm == "plain" else "magmax")
    return models[1:]


def last_model(base, folder, regions, arm, settings):
    if arm == "base":
        return base
    if not arm.startswith("magmax-"):
        return learn(base, folder, regions, arm, settings)[-1]
    merged = folder / f"{arm}-{'-'.join(regions)}.ckpt"
    tuned = learn(base, folder, regions, "plain", settings)
    alearn(folder, "merge", base, *tuned, "--scale", arm.removeprefix("magmax-"), "--out", merged)
    return merged


def measure(model, root, region, set):
    """Each region is fed to the model at its own scale, and counted with its own area floor."""
    shutil.rmtree(root, ignore_errors=True)
    alearn(root.parent, "init", root, "--base", model, *INIT_OPTIONS[region])
    alearn(root, "add", *add_options(region, root, measuring=True))
    (row,) = (row for row in rows(root) if row["set"] == set)
    return {metric: row[metric] for metric in METRICS}


def main(base, folder, regions, arms, recipe, epochs, seed, set):
    settings = RECIPES[recipe] | {"seed": seed, "epochs": epochs}
    recipe += f", {epochs} epochs" if epochs else ""
    record = Record("forgetting")
    digest = hashlib.sha256(base.read_bytes()).hexdigest()[:8]
    folder = folder / f"{digest}-{recipe}-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    trial = {"regions": " ".join(regions), "recipe": recipe, "seed": seed, "set": set}
    trial["base"] = f"sha256:{digest}"
    for arm in arms:
        if missing := [name for name in regions if not record.has(**trial, arm=arm, region=name)]:
            model = last_model(base, folder, regions, arm, settings)
            for region in missing:
                figures = measure(model, folder / "measuring", region, set)
                record.add(**trial, arm=arm, region=region, **figures)
    record.summarise(arms, METRICS, by=["base", "regions", "recipe", "set", "region", "processor"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("base", "folder"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--regions", type=comma_separated, default="france,bahia,denmark")
    parser.add_argument("--arms", type=comma_separated, default=ARMS)
    parser.add_argument("--recipe", choices=RECIPES, default="whole-chips")
    parser.add_argument("--epochs", type=int, help="For shorter runs than the default.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", choices=["val", "test"], default="val")
    main(**vars(parser.parse_args()))
