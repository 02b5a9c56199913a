"""Against the real ftw-tools 1.4.3. Set ALEARN_FTW_PYTHON to the Python of its own environment."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch

from alearn.evaluation.counts import count_as_ftw
from alearn.model import checkpoint
from alearn.model.torch_engine import TorchEngine
from tests.helpers import chip_of, write_raster

PYTHON = os.environ.get("ALEARN_FTW_PYTHON")
FTW = PYTHON and Path(PYTHON).with_name("ftw")
pytestmark = pytest.mark.skipif(not PYTHON, reason="ALEARN_FTW_PYTHON is not set")

SAVE = """
import lightning
from ftw.trainers import CustomSemanticSegmentationTask as Task
task = Task(model="unet", backbone="efficientnet-b3", weights=None, in_channels=8, num_classes=3,
            loss="ce", class_weights=[0.04, 0.08, 0.88], ignore_index=3)
trainer = lightning.Trainer(logger=False)
trainer.strategy.connect(task)
trainer.save_checkpoint("theirs.ckpt")
"""

SCORE = """
import json, numpy as np
from ftw.metrics import get_object_level_metrics
pairs = zip(*np.load("masks.npy"))
counts = [get_object_level_metrics(t * (t != 2), (p == 1).astype("uint8"), 0.5) for t, p in pairs]
import torch, torchmetrics as m
truth, predicted = torch.from_numpy(np.load("masks.npy")).long()
stats = m.classification.MulticlassStatScores(3, average="none", ignore_index=3)
pixels = stats((predicted == 1).long(), truth * (truth != 2))[1, [0, 1, 3]].tolist()
print(json.dumps([counts, pixels]))
"""


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_ftw_predicts_our_classes_from_our_merged_checkpoint(two_rounds, land, tmp_path):
    with rasterio.open(land.imagery) as raster:
        pixels = raster.read()
    write_raster(tmp_path / "b_first.tif", np.roll(pixels, 4, axis=0))
    model = two_rounds.status().model
    options = ["--resize_factor", "1", "--patch_size", "256", "--padding", "0", "--out", "out.tif"]
    run(tmp_path, FTW, "inference", "run", "b_first.tif", "-m", model, *options)
    (ours,) = TorchEngine.of(checkpoint.load(model), torch.device("cpu")).predict([chip_of(pixels)])
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert np.mean(raster.read(1) == ours.classes()) > 0.9999
    assert set(np.unique(ours.classes())) == {0, 1, 2}


def test_ftw_model_test_reads_an_export_and_gives_our_figures(two_rounds, tmp_path):
    model = two_rounds.export(tmp_path / "brazil").model
    options = ["--dir", ".", "--countries", "brazil", "--model_predicts_3_classes", "-o", "out.csv"]
    run(tmp_path, FTW, "model", "test", "-m", model, *options)
    iou, _, _, *objects = map(float, (tmp_path / "out.csv").read_text().split(",")[-5:])
    ours = two_rounds.evaluate(protocol="ftw").rows[-1]
    assert iou == pytest.approx(ours.pixel_iou, abs=1e-3)
    assert objects == pytest.approx([ours.object_precision, ours.object_recall])
    assert ours.object_recall > 0


def test_we_load_what_its_trainer_saved(tmp_path):
    run(tmp_path, PYTHON, "-c", SAVE)
    loaded = checkpoint.load(tmp_path / "theirs.ckpt")
    assert (loaded.architecture.backbone, len(loaded.weights)) == ("efficientnet-b3", 634)


def test_the_ftw_protocol_agrees_with_its_metrics(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.choice(4, (20, 8, 8), p=[0.3, 0.4, 0.2, 0.1]).repeat(3, 1).repeat(3, 2)
    predicted = np.where(rng.random(truth.shape) < 0.1, rng.choice(3, truth.shape), truth % 3)
    masks = np.array([truth, predicted], np.uint8)
    np.save(tmp_path / "masks.npy", masks)
    objects, pixels = json.loads(run(tmp_path, PYTHON, "-c", SCORE))
    ours = [count_as_ftw(*pair) for pair in zip(*masks, strict=True)]
    assert [[c.object_tp, c.object_fp, c.object_fn] for c in ours] == objects
    assert np.sum(ours, axis=0)[:3].tolist() == pixels
