import shutil

import pytest
import shapely
import timm
import torch

from alearn import AlearnError, Workspace
from alearn.demo.landscape import VALLEY, generate
from alearn.model import checkpoint
from alearn.training import loop
from merging import merge
from tests.helpers import (
    contents,
    edit_settings,
    execute,
    ground,
    mask_to_a_crop_that_nobody_grows,
    pixels_of,
    query,
    shifted,
    write_layer,
    write_raster,
)
from tests.models import by_brightness


def load(workspace, round, kind):
    return checkpoint.load(workspace.root / f"rounds/{round:03}/{kind}.ckpt")


def labelled(workspace, land, n=6, **options):
    chips = workspace.select("random", n, **options).chips
    workspace.import_(land.fields)
    return chips


def test_every_round_merges_onto_the_fixed_base(two_rounds, base):
    start = checkpoint.load(base)
    tuned = [load(two_rounds, number, "finetuned").weights for number in (1, 2)]
    merged = load(two_rounds, 2, "merged")
    assert all(t.equal(merged.weights[n]) for n, t in merge(start.weights, tuned, 0.5).items())
    assert load(two_rounds, 0, "base").digest == start.digest
    scored_by = query(two_rounds, "select model_digest from round join scoring on id = scoring_id")
    assert scored_by == [(start.digest,), (load(two_rounds, 1, "merged").digest,)]


def test_a_round_continues_from_the_unmerged_weights(two_rounds, tmp_path):
    workspace = Workspace(shutil.copytree(two_rounds.root, tmp_path / "moved"))
    edit_settings(workspace, "# learning_rate = 0.0003", "learning_rate = 1e-12")
    workspace.finetune("none", epochs=1)
    torch.testing.assert_close(*(load(workspace, n, "finetuned").weights for n in (2, 3)))


def test_an_imagenet_start_becomes_the_base(land, splits, tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda *a, **k: create(*a, **k | {"pretrained": False})
    )
    workspace = Workspace.init(tmp_path, base="imagenet:test_resnet", chip_size=32)
    workspace.add(land.imagery, splits=splits)
    with pytest.raises(AlearnError, match="--strategy random"):
        workspace.select("confidence", 4)
    labelled(workspace, land, holdout=5)
    first = checkpoint.load(workspace.finetune(epochs=1).model)
    assert first.preprocessing.upsample == 2
    report = (tmp_path / "report.html").read_text("utf-8")
    assert [f"<figcaption>{kind}" in report for kind in ("first", "base", "merged")] == [1, 0, 0]
    listed = workspace.models()
    assert [(model.name, model.in_use) for model in listed.models] == [("1:finetuned", True)]
    assert [(row.round, row.model) for row in workspace.evaluate().rows] == [(1, "finetuned")] * 2
    assert load(workspace, 1, "merged").digest == first.digest
    labelled(workspace, land)
    workspace.finetune(epochs=1, scale=0)
    assert load(workspace, 2, "merged").digest == first.digest
    assert workspace.models().models[1].parents == ["1:finetuned"]


def test_lineage(two_rounds):
    lineage = load(two_rounds, 2, "merged").lineage
    assert (lineage["rounds"], lineage["seed"], lineage["settings"]["epochs"]) == ([1, 2], 0, 2)
    assert lineage["base"]["digest"] == load(two_rounds, 0, "base").digest
    assert lineage["merge"] == {"method": "magmax", "scale": 0.5}
    trained_on = query(
        two_rounds, "select id from chip where label_id and split = 'train' order by 1"
    )
    assert [(label["chip"],) for label in lineage["labels"]["train"]] == trained_on


def test_test_labels_change_every_rounds_figures_and_no_model(two_rounds, tmp_path):
    workspace = Workspace(shutil.copytree(two_rounds.root, tmp_path / "copy"))
    before = workspace.evaluate().rows
    test_row = write_layer(tmp_path / "all.gpkg", [ground(0, 32, 256, 64)])
    assert workspace.import_(test_row, done=test_row).chips == 8
    result = workspace.finetune(epochs=2, scale=0.5)
    assert result.round == 2
    for old, new in zip(before, result.evaluation.rows, strict=True):
        assert (old.pixel_iou == new.pixel_iou) == (old.set == "val")


def test_an_interrupted_run_ends_as_an_uninterrupted_one(workspace, land, tmp_path, monkeypatch):
    labelled(workspace, land, holdout=5)
    twin = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))
    train, epochs = loop.Trainer._train_epoch, []

    def interrupted_once(self, epoch, *more):
        epochs.append(epoch)
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return train(self, epoch, *more)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_train_epoch", interrupted_once)
        with pytest.raises(KeyboardInterrupt):
            workspace.finetune(epochs=4)
        workspace.finetune(epochs=4)
        workspace.finetune(epochs=4)
    twin.finetune(epochs=4)
    assert epochs == [0, 1, 2, 2, 3]
    assert query(workspace, "select * from model") == query(twin, "select * from model")
    assert query(workspace, "select training from round") == query(
        twin, "select training from round"
    )
    assert not list(workspace.root.rglob("*.pt"))


def test_a_loss_that_is_not_finite_keeps_no_model(workspace, land):
    labelled(workspace, land)
    edit_settings(workspace, "# learning_rate = 0.0003", "learning_rate = 1e30")
    with pytest.raises(AlearnError, match="no longer a finite number"):
        workspace.finetune(epochs=2)
    assert not list(workspace.root.glob("rounds/001/*.ckpt"))
    assert workspace.status().rounds[0].state == "open"


def test_a_worse_round_is_saved_but_not_used(workspace, land, cli, monkeypatch):
    labelled(workspace, land)
    with monkeypatch.context() as patch:
        blind = loop.Trained(by_brightness(field_from=9000, track_from=9999), [], 0)
        patch.setattr(loop.Trainer, "run", lambda *_: blind)
        _, out, _ = cli("-C", workspace.root, "finetune", "--merge", "none", "--epochs", 1)
    assert "does not replace it" in out
    status = workspace.status()
    assert (status.rounds[0].state, status.model.name) == ("rejected", "base.ckpt")
    assert status.rounds[0].checkpoints["finetuned"].with_name("REJECTED.txt").exists()
    assert status.rounds[0].checkpoints["finetuned"].exists()
    workspace.finetune(epochs=2)
    assert load(workspace, 2, "merged").lineage["rounds"] == [2]


def test_without_val_chips_the_scale_is_fixed(workspace, land, caplog):
    caplog.set_level("INFO", "alearn")
    labelled(workspace, land, holdout=0)
    assert workspace.finetune(epochs=1).evaluation.rows == []
    assert "scale 0.75, because there are no labelled val chips" in caplog.text


def test_chips_left_waiting_count_in_a_later_round(workspace, land, tmp_path):
    chips = workspace.select("random", 5, holdout=0).chips
    done = write_layer(tmp_path / "d.gpkg", [shapely.box(*chip.bounds) for chip in chips[:2]])
    workspace.import_(land.fields, done=done)
    workspace.finetune("none", epochs=1)
    labelled(workspace, land, n=1)
    workspace.finetune(epochs=1)
    lineage = load(workspace, 2, "merged").lineage
    assert (len(lineage["labels"]["train"]), lineage["rounds"]) == (6, [1, 2])


def test_a_round_without_labels_is_refused(workspace, land):
    for cause in ("no labels to train on", "Round 2 has no new labels"):
        workspace.select("random", 2, holdout=0)
        before = contents(workspace)
        with pytest.raises(AlearnError, match=cause):
            workspace.finetune(epochs=1)
        assert contents(workspace) == before
        workspace.import_(land.fields)
        workspace.finetune(epochs=1)


def test_retain_chips_are_replayed_validated_and_measured(workspace, land, tmp_path):
    old = generate(tmp_path / "old", VALLEY, 96, seed=1)
    west, north = VALLEY.origin
    rows = [shapely.box(west, north - y - 320, west + 960, north - y) for y in (0, 320)]
    splits = write_layer(tmp_path / "s.gpkg", rows, split=["val", "test"])
    workspace.add(old.imagery, fields=old.fields, splits=splits, retain=True)
    labelled(workspace, land, holdout=5)
    result = workspace.finetune(epochs=1)
    used = {
        name: len(each) for name, each in load(workspace, 1, "merged").lineage["labels"].items()
    }
    assert used == {"train": 6, "val": 2, "retain_train": 3, "retain_val": 3}
    assert [row.chips for row in result.evaluation.rows if row.set == "retain"] == [3] * 3
    assert "on 3 chips of the old region" in result.report.read_text("utf-8")


def test_unlabelled_imagery_is_replayed_with_the_bases_predictions_except_where_held_out(
    workspace, land, tmp_path
):
    """The retained scene is another year of the same 8 x 8 chips, and holds out its last row."""
    other_year = write_raster(tmp_path / "old.tif", pixels_of(land.imagery) + 1)
    last_row = write_layer(tmp_path / "s.gpkg", [ground(0, 224, 256, 256)], split=["test"])
    assert workspace.add(other_year, splits=last_row, retain=True).labelled == 0
    execute(workspace, "update chip set exclusion = null")
    labelled(workspace, land, holdout=0)
    result = workspace.finetune("none", epochs=1)
    replayed = load(workspace, 1, "finetuned").lineage["labels"]["retain_train"]
    rows = dict(query(workspace, "select id, row from chip"))
    assert sorted(rows[each["chip"]] for each in replayed) == sorted([64, 96, 128, 160, 192] * 8)
    base, tuned = result.evaluation.rows
    assert (base.set, base.chips, base.pixel_iou, base.object_f1) == ("agreement", 8, 1, 1)
    assert (tuned.set, tuned.chips) == ("agreement", 8)
    assert "measures agreement, and not accuracy" in result.report.read_text("utf-8")
    assert {each.origin for each in workspace.labels().labels} == {"import"}
    assert workspace.export(tmp_path / "out").chips <= 6


def test_an_area_replayed_without_labels_cannot_be_used_for_test(empty, land, tmp_path):
    nowhere = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 1, 1)], split=["val"])
    empty.add(land.imagery, splits=nowhere, retain=True)
    elsewhere = write_raster(tmp_path / "far.tif", pixels_of(land.imagery), shifted(999))
    empty.add(
        elsewhere,
        splits=nowhere,
        fields=write_layer(tmp_path / "f.gpkg", [ground(0, 0, 9999, 99)]),
        complete=True,
    )
    empty.finetune("none", epochs=1)
    first_row = write_layer(tmp_path / "t.gpkg", [ground(0, 0, 256, 32)], split=["test"])
    empty.add(write_raster(tmp_path / "new.tif", pixels_of(land.imagery) + 1), splits=first_row)
    exclusions = query(empty, "select exclusion from chip where split = 'test'")
    assert exclusions == [("overlaps training ground",)] * 8


def test_an_imagenet_start_has_no_region_to_predict(land, tmp_path):
    workspace = Workspace.init(tmp_path / "new", base="imagenet:resnet18", chip_size=32)
    with pytest.raises(AlearnError, match="--retain needs labels here"):
        workspace.add(land.imagery, retain=True)


def test_the_time_is_logged_and_a_new_crop_size_trains_again(workspace, land, caplog):
    caplog.set_level("INFO", "alearn")
    labelled(workspace, land, holdout=0)
    workspace.finetune("none", epochs=1)
    assert "that takes about 1 minute" in caplog.text
    edit_settings(workspace, "# crop = 96", "crop = 96")
    assert workspace.finetune("none", epochs=1).round == 2
    assert load(workspace, 2, "finetuned").lineage["settings"]["crop"] == 96


def test_minutes_set_the_length_and_another_scale_does_not_train_again(workspace, land, caplog):
    labelled(workspace, land, holdout=0)
    for minutes, epochs in ((0, None), (float("nan"), None), (1, 1)):
        with pytest.raises(AlearnError, match="minutes"):
            workspace.finetune(minutes=minutes, epochs=epochs)
    workspace.finetune(minutes=0.01)
    assert "Even the shortest run takes longer" in caplog.text
    assert workspace.finetune(scale=0.5).round == 2
    assert len(set(query(workspace, "select digest from model where kind = 'finetuned'"))) == 1


def test_masking_to_land_cover_drops_predictions_off_it(two_rounds, tmp_path):
    workspace = Workspace(shutil.copytree(two_rounds.root, tmp_path / "copy"))
    assert workspace.evaluate().rows[0].pixel_recall > 0.5
    mask_to_a_crop_that_nobody_grows(workspace)
    assert workspace.evaluate().rows[0].pixel_recall < 0.02
