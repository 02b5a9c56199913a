"""Learns Denmark from a Bahia model, with and without MagMax and replay.

    python benchmarks/forgetting.py BASE DIR

BASE is the checkpoint that `bahia.py whole-pool` leaves in rounds/001/finetuned.ckpt.
"""

import argparse
from pathlib import Path

from harness import against, alearn, bahia_imagery, bahia_truth, figures, rows, sample_data


def adapt(base, workspace, replay):
    """The Denmark and Bahia test rows of the base, the fine-tuned and the merged model."""
    data = sample_data()
    denmark = data / "denmark"
    alearn(workspace, "init", "--base", base, "--chip-size", 64)
    windows = ["--window-a", denmark / "window.tif", "--window-b", denmark / "window.tif"]
    retain = ["add", "--retain", *bahia_imagery(data), "--fields", *bahia_truth(data)]
    alearn(workspace, "add", *windows, "--splits", denmark / "splits.gpkg")
    if replay:
        alearn(workspace, *retain)
    alearn(workspace, "select", "--strategy", "random", "--n", 21, "--no-push")
    alearn(workspace, "import", denmark / "fields.shp")
    alearn(workspace, "finetune")
    if not replay:  # added after training, Bahia is only measured and chooses nothing
        alearn(workspace, *retain)
    return list(zip(rows(workspace, "test"), rows(workspace, "retain"), strict=True))


def main(base, folder):
    before, replayed, both = adapt(base, folder / "replay", replay=True)
    _, plain, magmax = adapt(base, folder / "plain", replay=False)
    arms = {"base": before, "plain": plain, "MagMax": magmax, "replay": replayed, "both": both}
    for name, (new, old) in arms.items():
        print(f"{name:7} Denmark {figures(new)}   Bahia {figures(old)}")
    against("Denmark object F1", both[0]["object_f1"], 0.22)
    against("share of Bahia IoU kept", both[1]["pixel_iou"] / before[1]["pixel_iou"], 0.95)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", type=Path)
    parser.add_argument("folder", type=Path)
    main(**vars(parser.parse_args()))
