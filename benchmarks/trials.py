"""Recipes to compare, and the record of their runs, which lets a benchmark resume."""

import json
import re
from pathlib import Path

import pandas as pd
from harness import processor
from scipy import stats

SYMMETRIES = ["flips", "turns", "window-swap", "brightness"]
RECIPES = {
    "whole-chips": {"crop": None, "batch_size": 4, "augment": SYMMETRIES},
    "crops": {"crop": 96, "batch_size": 8, "augment": [*SYMMETRIES, "angle", "scale"]},
}


def set_settings(root, settings):
    path = root / "alearn.toml"
    text = path.read_text("utf-8")
    for key, value in settings.items():
        line = "" if value is None else f"{key} = {json.dumps(value)}"
        text = re.sub(rf"^(# )?{key} = .*$", line, text, flags=re.MULTILINE)
    path.write_text(text, "utf-8")


class Record:
    """results/NAME.csv: a row for each run, under the processor that it ran on."""

    def __init__(self, name):
        self.path = Path(__file__).resolve().parent / f"results/{name}.csv"

    def runs(self):
        return pd.read_csv(self.path, dtype={"chips": str})

    def has(self, **key):
        wanted = pd.Series(key | {"processor": processor()})
        return self.path.exists() and (self.runs()[wanted.index] == wanted).all(axis=1).any()

    def add(self, **row):
        self.path.parent.mkdir(exist_ok=True)
        table = pd.DataFrame([row | {"processor": processor()}]).round(4)
        table.to_csv(self.path, mode="a", header=not self.path.exists(), index=False)

    def summarise(self, arms, metrics, by, runs=None):
        """Each arm's mean, and its difference from the first arm, with a 95% interval.

        A run is paired with that of the same seed on the same processor.
        """
        runs = (self.runs() if runs is None else runs).set_index(["seed", "processor"])
        for group, alike in runs[runs["arm"].isin(arms)].groupby(by, sort=False):
            print(*group, sep="; ")
            control = alike[alike["arm"] == arms[0]]
            for arm, seeds in alike.groupby("arm", sort=False):
                figures = [_mean(seeds[name], control[name]) for name in metrics]
                print(f"  {arm:40} {len(seeds)} seeds", *figures, sep="  ")


def _mean(values, control):
    gains = (values - control).dropna()
    if len(gains) < 2 or not gains.any():
        return f"{values.name} {values.mean():.3f}"
    half = stats.t.ppf(0.975, len(gains) - 1) * gains.sem()
    return f"{values.name} {values.mean():.3f} ({gains.mean():+.3f} ± {half:.3f})"


def comma_separated(text):
    return text.split(",")
